# Samples a g-prior with g = n. Usage: Rscript boom.R FILE ROWS INCLUSION SWEEPS
# FILE holds y and X by column, and gets the seconds and the indicators.
suppressMessages(library(BoomSpikeSlab))
args <- commandArgs(TRUE)
data <- matrix(readBin(args[1], "double", file.size(args[1]) / 8), as.integer(args[2]))
y <- data[, 1]
X <- data[, -1]
seconds <- system.time({
  prior <- SpikeSlabPrior(
    X, y, prior.information.weight = 1, diagonal.shrinkage = 1e-6, prior.df = 1e-3,
    optional.coefficient.estimate = rep(0, ncol(X)),
    prior.inclusion.probabilities = rep(as.numeric(args[3]), ncol(X))
  )
  fit <- lm.spike(y ~ X - 1, niter = as.integer(args[4]), prior = prior, ping = 0, seed = 1)
})[["elapsed"]]
writeBin(c(seconds, as.numeric(fit$beta != 0)), args[1])
