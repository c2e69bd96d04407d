# One job of glmnet or fixest on the arrays in a folder. Prints seconds and megabytes.
arguments <- commandArgs(trailingOnly = TRUE)
job <- arguments[1]
path <- function(name) file.path(arguments[2], paste0(name, ".bin"))
read <- function(name) readBin(path(name), "double", file.size(path(name)) / 8)
y <- read("y")

by_glmnet <- function() {
  suppressMessages(library(glmnet))
  doMC::registerDoMC(parallel::detectCores())
  glmnet.control(fdev = 0, devmax = 1) # follow the whole grid, as the others do
  x <- if (file.exists(path("x"))) {
    matrix(read("x"), length(y))
  } else {
    starts <- read("starts")
    Matrix::sparseMatrix(
      i = read("rows") + 1, p = starts, x = read("values"), dims = c(length(y), length(starts) - 1)
    )
  }
  lambda <- read(if (job == "single") "single" else "lams") / 2
  fold <- read("fold") + 1
  family <- if (job == "logit") "binomial" else "gaussian"
  if (job == "logit" || endsWith(job, "cv")) {
    function() coef(cv.glmnet(x, y, family = family, lambda = lambda, foldid = fold, parallel = TRUE))
  } else {
    function() glmnet(x, y, lambda = lambda)$beta
  }
}

by_fixest <- function() {
  library(fixest)
  setFixest_nthreads(parallel::detectCores())
  setFixest_notes(FALSE)
  if (job == "cells") {
    data <- data.frame(y, d = read("d"), s = factor(read("s")), t = factor(read("t")), g = read("g"))
    return(function() se(summary(feols(y ~ d + s:t | g, data, vcov = "hetero"))))
  }
  x <- data.frame(matrix(read("x"), length(y)))
  data <- cbind(x, y, firm = as.integer(read("firm")), year = as.integer(read("year")))
  formula <- as.formula(paste("y ~", paste(names(x), collapse = " + "), "| firm + year"))
  estimator <- if (job == "poisson") fepois else feols
  function() se(estimator(formula, data, cluster = ~firm, lean = TRUE))
}

fit <- if (job %in% c("ols_effects", "cells", "poisson")) by_fixest() else by_glmnet()
timed <- function() {
  start <- Sys.time()
  slopes <<- fit()
  as.numeric(Sys.time() - start, units = "secs")
}
before <- sum(gc(reset = TRUE)[, 2])
times <- first <- timed()
peak <- sum(gc()[, 6]) - before
if (first < 3) times <- replicate(max(3, min(15, ceiling(1 / first))), timed())
writeBin(as.vector(as.matrix(slopes)), path("slopes"))
cat(median(times), peak, "\n")
