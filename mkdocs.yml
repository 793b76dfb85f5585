site_name: kalah-env
site_description: Kalah, a mancala game, as a two-player benchmark for reinforcement learning
strict: true
use_directory_urls: false
hooks: [scripts/site_pages.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md, examples, notebooks]

# Paths start at the repository's root. A pattern stands for the files that are not yet listed.
nav:
  - Start:
      - Home: README.md
      - docs/tutorial.md
      - docs/rules.md
      - docs/agents.md
  - Train:
      - docs/environments.md
      - docs/training.md
      - docs/selfplay.md
      - docs/td.md
      - docs/extending.md
      - docs/frameworks.md
      - docs/sweeps.md
      - docs/datasets.md
  - Benchmark:
      - docs/evaluation.md
      - docs/exploitability.md
      - docs/benchmark.md
      - docs/tournaments.md
      - docs/proofs.md
      - docs/pretrained.md
  - Explore:
      - docs/playing.md
      - docs/solver.md
      - Notebooks:
          - notebooks/[0-9]*.ipynb
  - Reference:
      - docs/glossary.md
      - docs/performance.md
      - docs/speed.md
      - docs/records.md
      - docs/*.md
      - Commands: api/commands.md
      - Python API:
          - api/kalah_env.md
          - api/kalah_agents.md
          - api/kalah_train.md
      - Examples:
          - examples/*.py
      - CHANGELOG.md
      - CONTRIBUTING.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # The site loads nothing from other hosts.
  icon:
    logo: material/dots-grid
  palette:
    primary: brown
    accent: deep orange
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - search.highlight

extra_css: [docs/site.css]
extra_javascript: [docs/site.js]

markdown_extensions:
  - md_in_html
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The same anchors as GitHub makes.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search:
      separator: '[\s\-_.,:=/()`"]+'
  - mkdocstrings:
      handlers:
        python:
          paths: [., agents, train]
          options:
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            docstring_section_style: list
            extensions: [scripts/site_pages.py]
            filters: ["!^_", "!^packed$"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
