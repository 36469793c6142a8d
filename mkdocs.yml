# The manual's site, built by Zensical. .ci/site builds and checks it.
site_name: bayesmodels
site_description: Classic Bayesian models for PyMC, each with its exact answer
use_directory_urls: false  # so that the links also work from the disk

theme:
  font: false  # the system's fonts: the pages load nothing from another host
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy, toc.follow]
extra_css: [site.css]

markdown_extensions:
  - tables
  - toc: {permalink: true, toc_depth: 3}
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - {name: math, class: formula, format: !!python/name:formulas.as_mathml ""}
        - {name: output, class: output, format: !!python/name:pymdownx.superfences.fence_code_format ""}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            extensions: [.ci/signatures.py]
            filters: ["!^_", "^__call__$"]
            inherited_members: true
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false

nav:
  - Start: index.md
  - Tutorial: tutorial.md
  - How-to guides:
      - Begin:
          - how-to/choose-a-model.md
          - how-to/switch-from-another-package.md
          - how-to/set-priors.md
      - Check a fit:
          - how-to/check-a-sampler.md
          - how-to/check-your-own-model.md
          - how-to/test-by-simulation.md
          - how-to/fix-sampling-problems.md
          - how-to/check-predictions.md
      - Use a fit:
          - how-to/forecast-a-series.md
          - how-to/compare-forecasts.md
          - how-to/measure-an-event.md
          - how-to/choose-the-number-of-regimes.md
          - how-to/compare-models.md
          - how-to/make-a-decision.md
          - how-to/recalibrate-a-classifier.md
          - how-to/bootstrap-an-estimate.md
      - Work with the package:
          - how-to/build-a-larger-model.md
          - how-to/save-a-fit.md
          - how-to/avoid-the-wait.md
  - Reference:
      - For every model:
          - conventions.md
          - reference/glossary.md
          - reference/data.md
          - reference/time.md
          - reference/sampling.md
          - reference/estimates.md
          - reference/saving.md
      - Models of independent rows:
          - models/coin.md
          - models/conjugate.md
          - models/regression.md
          - models/logistic-regression.md
          - models/robust-and-sparse.md
          - models/formulas.md
      - Models of groups:
          - models/mixed-models.md
          - models/hierarchies.md
      - Models of series:
          - models/local-level.md
          - models/structural.md
          - models/arima.md
          - models/linear-gaussian.md
          - models/tracking.md
          - models/state-space.md
      - Models of hidden classes and factors:
          - models/hmm.md
          - models/emissions.md
          - models/switching.md
          - models/mixture.md
          - models/ppca.md
      - Checks and tools:
          - reference/verdicts.md
          - reference/answer-keys.md
          - reference/calibration.md
          - reference/bootstrap.md
          - reference/decide.md
      - API:
          - api/index.md
          - api/independent-rows.md
          - api/tables.md
          - api/forecasting.md
          - api/state-space.md
          - api/hidden-structure.md
          - api/posterior.md
          - api/checks.md
          - api/saving.md
          - api/components.md
          - api/emissions.md
          - api/transitions.md
          - api/basis.md
          - api/distributions.md
          - api/calibration.md
          - api/bootstrap.md
          - api/decide.md
          - api/plots.md
          - api/datasets.md
  - Explanations:
      - The checks:
          - methods/answer-keys.md
          - methods/verify.md
          - methods/sbc.md
          - methods/calibration.md
          - methods/bootstrap.md
          - methods/forecasts.md
      - The models:
          - methods/regression.md
          - methods/series.md
          - methods/regimes.md
          - methods/gradients.md
          - methods/hmm-gradient.md
          - methods/ppca.md
      - The package:
          - benchmarks.md
          - layers.md
          - methods/internals.md
