site_name: jaxmetrics
site_description: Exact, fast, differentiable model-evaluation metrics on JAX.

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

# Pages are plain files, so the site also opens from a disk, without a server.
use_directory_urls: false
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
watch: [README.md, examples, jaxmetrics]

nav:
  - Home: index.md
  - Metrics:
      - Metrics by task: metrics.md
      - Input rules: inputs.md
      - Coming from scikit-learn: scikit-learn.md
      - Your own metrics: own-metrics.md
  - Training:
      - Training loops: training-loop.md
      - Recipes: recipes.md
  - Deciding:
      - Choosing between models: choosing-models.md
      - Reports: reports.md
      - Reports on a cluster: clusters.md
      - How the intervals are made: intervals.md
  - Look up:
      - Reference: reference.md
      - Examples: examples.md
      - Performance: performance.md
      - Stored format: stored-format.md
      - Architecture: architecture.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            # Signatures and docstrings are completed on import, so the source does not show them.
            force_inspection: true
            docstring_style: google
            docstring_section_style: list
            # A result is described by one paragraph, and its type is in the signature.
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              warn_missing_types: false
            filters: ["!^_"]
            inherited_members: true
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false
