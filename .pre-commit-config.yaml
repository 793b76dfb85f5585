# The hooks call the make targets, so they use the versions that constraints.txt pins.
repos:
  - repo: local
    hooks:
      - id: format
        name: make format
        entry: make format
        language: system
        types_or: [python, pyi, jupyter]
        pass_filenames: false
      - id: lint
        name: make lint
        entry: make lint
        language: system
        types_or: [python, pyi, jupyter, toml]
        pass_filenames: false
