# R's rotations of a few made-up loading matrices, which the tests compare with ours.
# Usage: Rscript scripts/rotation_answers.R > tests/factors/rotation_answers.json
suppressMessages(library(GPArotation))
set.seed(1)

# Unrotated loadings of correlated factors, with cross-loadings and unequal communalities.
made_up <- function(items, factors, noise) {
  simple <- diag(factors)[rep_len(seq_len(factors), items), ]
  pattern <- simple * runif(items, 0.4, 0.9) + rnorm(items * factors, 0, noise)
  correlation <- cov2cor(rWishart(1, 3 * factors, diag(factors) + 0.3)[, , 1])
  turn <- qr.Q(qr(matrix(rnorm(factors^2), factors)))
  zeros <- ifelse(simple == 1, NA, 0)
  markers <- zeros
  diag(markers) <- 0.7
  list(A = round(pattern %*% t(chol(correlation)) %*% turn, 3), zeros = zeros, markers = markers)
}

as_json <- function(x) {
  x <- round(unclass(x)[, ], 4)
  rows <- apply(ifelse(is.na(x), "null", x), 1, paste, collapse = ",")
  paste0("[[", paste(rows, collapse = "],["), "]]")
}

as_object <- function(parts, separator) {
  paste0("{", paste0('"', names(parts), '": ', parts, collapse = separator), "}")
}

answers <- function(case) {
  best <- function(method, ...) method(case$A, ..., randomStarts = 50)
  found <- list(
    quartimax = best(quartimax),
    oblimin = best(oblimin),
    geomin = best(geominQ),
    quartimax_normalized = best(quartimax, normalize = TRUE),
    oblimin_normalized = best(oblimin, normalize = TRUE),
    geomin_normalized = best(geominQ, normalize = TRUE),
    zeros_orthogonal = best(targetT, Target = case$zeros),
    zeros_oblique = best(targetQ, Target = case$zeros),
    markers_orthogonal = best(targetT, Target = case$markers),
    markers_oblique = best(targetQ, Target = case$markers),
    markers_oblique_normalized = best(targetQ, Target = case$markers, normalize = TRUE),
    promax = stats::promax(case$A),
    principal = list(loadings = case$A %*% svd(case$A)$v)
  )
  as_object(sapply(c(case, lapply(found, `[[`, "loadings")), as_json), ",\n  ")
}

cases <- list(made_up(8, 2, 0.1), made_up(12, 3, 0.15), made_up(20, 5, 0.12))
versions <- sprintf('"%s, GPArotation %s"', R.version.string, packageVersion("GPArotation"))
listed <- paste0("[\n ", paste(sapply(cases, answers), collapse = ",\n "), "]")
cat(as_object(c(versions = versions, cases = listed), ",\n"), "\n", sep = "")
