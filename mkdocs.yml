# The manual's site, built by Zensical. docs/index.md has the commands.
site_name: bayesmodels
site_description: Classic Bayesian models for PyMC, each with its exact answer
use_directory_urls: false  # so that the links also work from the disk

theme:
  font: false  # the system's fonts: the pages load nothing from another host
  features: [navigation.sections, navigation.footer, content.code.copy, toc.follow]
extra_css: [site.css]

markdown_extensions:
  - tables
  - toc: {permalink: true, toc_depth: 3}
  - pymdownx.highlight
  - pymdownx.superfences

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
  - index.md
  - For every model:
      - conventions.md
      - data.md
      - time.md
      - sampling.md
      - compiling.md
      - estimates.md
      - saving.md
  - Independent rows:
      - coin.md
      - conjugate.md
      - regression.md
      - logistic-regression.md
      - robust-and-sparse.md
  - Tables and groups:
      - formulas.md
      - mixed-models.md
      - hierarchies.md
  - Forecasting:
      - structural.md
      - arima.md
      - forecasting.md
  - State-space models:
      - local-level.md
      - linear-gaussian.md
      - tracking.md
      - state-space.md
  - Hidden structure:
      - hmm.md
      - emissions.md
      - switching.md
      - mixture.md
      - ppca.md
  - Checking and deciding:
      - verify.md
      - reference.md
      - sbc.md
      - calibration.md
      - bootstrap.md
      - decide.md
  - How it works:
      - gradients.md
      - hmm-gradient.md
      - layers.md
      - internals.md
      - benchmarks.md
  - API reference:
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
