"""The prepared data: variables, fixed effects, dependence, families and resamples."""
