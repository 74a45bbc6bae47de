site_name: hama_dask
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - index.md
  - coming-from.md
  - scipy.md
  - Guide:
      - matrices.md
      - files.md
      - partitioning.md
      - solvers.md
      - factor.md
      - time-steps.md
      - least-squares.md
      - spectral.md
      - dynamics.md
      - modes.md
      - single-cell.md
      - neighbours.md
      - recommender.md
      - scikit-learn.md
      - graphs.md
      - programs.md
      - memory.md
      - cluster.md
      - command-line.md
  - performance.md
  - scaling.md
  - sweep.md
  - api.md
  - design.md
  - contributing.md
