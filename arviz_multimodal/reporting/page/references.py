"""The works that a methods paragraph can cite."""

JCGS = "Journal of Computational and Graphical Statistics"
JMLR = "Journal of Machine Learning Research"

# By the authors and year as the text gives them.
REFERENCES = {
    "Aßmann et al. 2016": "Aßmann, C., Boysen-Hogrefe, J. and Pape, M. (2016). Bayesian analysis "
    "of static and dynamic factor models: an ex-post approach towards the rotation problem. "
    "Journal of Econometrics 192, 190–206.",
    "Balocchi and Wade 2025": "Balocchi, C. and Wade, S. (2025). Understanding uncertainty in "
    "Bayesian cluster analysis. arXiv:2506.16295.",
    "Binder 1978": "Binder, D. A. (1978). Bayesian cluster analysis. Biometrika 65, 31–38.",
    "Dahl 2006": "Dahl, D. B. (2006). Model-based clustering for expression data via a Dirichlet "
    "process mixture model. In Bayesian Inference for Gene Expression and Proteomics, 201–218. "
    "Cambridge University Press.",
    "Dahl et al. 2022": "Dahl, D. B., Johnson, D. J. and Müller, P. (2022). Search algorithms and "
    f"loss functions for Bayesian clustering. {JCGS} 31, 1189–1201.",
    "Gower 1975": "Gower, J. C. (1975). Generalized Procrustes analysis. Psychometrika 40, 33–51.",
    "Hendrickson and White 1964": "Hendrickson, A. E. and White, P. O. (1964). Promax: a quick "
    "method for rotation to oblique simple structure. British Journal of Statistical Psychology "
    "17, 65–70.",
    "Jennrich 2001": "Jennrich, R. I. (2001). A simple general procedure for orthogonal rotation. "
    "Psychometrika 66, 289–306.",
    "Jennrich 2002": "Jennrich, R. I. (2002). A simple general method for oblique rotation. "
    "Psychometrika 67, 7–19.",
    "Kaiser 1958": "Kaiser, H. F. (1958). The varimax criterion for analytic rotation in factor "
    "analysis. Psychometrika 23, 187–200.",
    "Liu and Sabatti 2000": "Liu, J. S. and Sabatti, C. (2000). Generalised Gibbs sampler and "
    "multigrid Monte Carlo for Bayesian computation. Biometrika 87, 353–369.",
    "Malsiner-Walli et al. 2016": "Malsiner-Walli, G., Frühwirth-Schnatter, S. and Grün, B. "
    "(2016). Model-based clustering based on sparse finite Gaussian mixtures. Statistics and "
    "Computing 26, 303–324.",
    "Meilă 2007": "Meilă, M. (2007). Comparing clusterings—an information based distance. Journal "
    "of Multivariate Analysis 98, 873–895.",
    "Meng and Wong 1996": "Meng, X.-L. and Wong, W. H. (1996). Simulating ratios of normalizing "
    "constants via a simple identity: a theoretical exploration. Statistica Sinica 6, 831–860.",
    "Metodiev et al. 2025": "Metodiev, M., Perrot-Dockès, M., Ouadah, S., Irons, N. J., Latouche, "
    "P. and Raftery, A. E. (2025). Easily computed marginal likelihoods from posterior simulation "
    "using the THAMES estimator. Bayesian Analysis 20, 1003–1030.",
    "Papastamoulis and Iliopoulos 2010": "Papastamoulis, P. and Iliopoulos, G. (2010). An "
    "artificial allocations based solution to the label switching problem in Bayesian analysis of "
    f"mixtures of distributions. {JCGS} 19, 313–331.",
    "Papastamoulis and Ntzoufras 2022": "Papastamoulis, P. and Ntzoufras, I. (2022). On the "
    "identifiability of Bayesian factor analytic models. Statistics and Computing 32, 23.",
    "Poworoznek et al. 2025": "Poworoznek, E., Anceschi, N., Ferrari, F. and Dunson, D. (2025). "
    "Efficiently resolving rotational ambiguity in Bayesian matrix sampling with matching. "
    "Bayesian Analysis. doi:10.1214/25-BA1544.",
    "Rodríguez and Walker 2014": "Rodríguez, C. E. and Walker, S. G. (2014). Label switching in "
    f"Bayesian mixture models: deterministic relabeling strategies. {JCGS} 23, 25–45.",
    "Stephens 2000": "Stephens, M. (2000). Dealing with label switching in mixture models. Journal "
    "of the Royal Statistical Society, Series B 62, 795–809.",
    "Vehtari et al. 2021": "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B. and Bürkner, "
    "P.-C. (2021). Rank-normalization, folding, and localization: an improved R-hat for assessing "
    "convergence of MCMC. Bayesian Analysis 16, 667–718.",
    "Vehtari et al. 2024": "Vehtari, A., Simpson, D., Gelman, A., Yao, Y. and Gabry, J. (2024). "
    f"Pareto smoothed importance sampling. {JMLR} 25(72), 1–58.",
    "Wade and Ghahramani 2018": "Wade, S. and Ghahramani, Z. (2018). Bayesian cluster analysis: "
    "point estimation and credible balls (with discussion). Bayesian Analysis 13, 559–626.",
    "Yao et al. 2022": "Yao, Y., Vehtari, A. and Gelman, A. (2022). Stacking for non-mixing "
    f"Bayesian computations: the curse and blessing of multimodal posteriors. {JMLR} 23(79), 1–45.",
}


def cited_in(text: str) -> list[str]:
    return [reference for citation, reference in REFERENCES.items() if citation in text]
