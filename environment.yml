# Only Python comes from conda-forge, which has no torch for 3.15 yet. The dependencies are those of pyproject.toml.
name: kshseek
channels: [conda-forge]
dependencies:
  - python=3.15
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .
