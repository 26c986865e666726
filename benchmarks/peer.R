# Runs glmnet on one job. Usage: Rscript peer.R FOLDER glmnet JOB TOLERANCE
suppressMessages(library(glmnet))
args <- commandArgs(TRUE)
job <- args[3]
load <- function(name) readBin(file.path(args[1], name), "double", file.size(file.path(args[1], name)) / 8)
y <- load("y")
X <- matrix(load("X"), length(y))
lams <- load("lams")
folds <- load("folds") + 1
control <- list(thresh = as.numeric(args[4]), maxit = 1e7)
run <- function() {
  if (job == "cv") return(cv.glmnet(X, y, lambda = lams, foldid = folds, control = control))
  glmnet(X, y, family = if (job == "logit") "binomial" else "gaussian", lambda = lams, control = control)
}
time <- function() {
  start <- Sys.time()
  fit <<- run()
  as.numeric(Sys.time() - start, units = "secs")
}
runs <- time()
if (runs < 3) {
  runs <- time()
  while (sum(runs) < 0.3) runs <- c(runs, time())
}
answer <- NULL
if (job != "cv") {
  b <- as.matrix(fit$beta)
  answer <- rbind(fit$a0 + colMeans(X) %*% b, b * sqrt(colMeans(sweep(X, 2, colMeans(X))^2)))
}
writeBin(c(median(runs), as.vector(answer)), file.path(args[1], "answer"))
