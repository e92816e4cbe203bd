site_name: quiverflow
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - toc: {permalink: true}
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            merge_init_into_class: true
nav:
  - index.md
  - Cleaning up data:
      - labels.md
      - fields.md
      - patches.md
      - command-line.md
      - formats.md
      - plots.md
      - pydensecrf.md
      - scale.md
      - gpu.md
  - Assignment flows:
      - flows.md
      - geometry.md
      - gallery.md
      - learning.md
  - Automata and quivers:
      - automata.md
      - nearring.md
      - quivers.md
      - quiver-networks.md
  - Reference:
      - accuracy.md
      - benchmarks.md
      - limits.md
      - api.md
      - architecture.md
