# `./dev docs` builds the manual into build/docs.
site_name: mindc
site_description: A tensor compiler that gives the same bits on every machine
site_dir: build/docs
strict: true
use_directory_urls: false # So that the pages open from a folder, with no server.
hooks:
  - scripts/manual/api_reference.py
  - scripts/manual/forge_markdown.py
plugins: [search]
extra_css: [style.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
not_in_nav: /repository/

theme:
  name: material
  font: false # The pages fetch nothing from other sites.
  icon: { logo: material/matrix }
  features: [navigation.sections, navigation.footer, content.code.copy, toc.follow]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: indigo }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: indigo }

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - attr_list
  - toc: { permalink: true, toc_depth: 3 }

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guide:
      - guide/onnx.md
      - guide/onnxruntime.md
      - guide/onnx-export.md
      - guide/shapes.md
      - guide/quantization.md
      - guide/llm.md
      - guide/python.md
      - guide/science.md
      - guide/linear-algebra.md
      - guide/pytorch.md
      - guide/language.md
      - guide/training.md
      - guide/reproducibility.md
      - guide/engines.md
      - guide/platforms.md
      - guide/performance.md
      - guide/cuda.md
  - Reference:
      - reference/cli.md
      - reference/language.md
      - reference/ops.md
      - Python:
          - reference/python.md
          - reference/training.md
          - reference/api/mindc.md
          - reference/api/flow.md
          - reference/api/linalg.md
          - reference/api/fft.md
          - reference/api/nn.md
          - reference/api/llm.md
          - reference/api/onnxruntime.md
      - ONNX:
          - reference/onnx.md
          - reference/onnx-operators.md
      - reference/llm.md
      - Arithmetic:
          - reference/numerics.md
          - reference/maths.md
          - reference/autodiff.md
      - reference/engines.md
      - reference/files.md
      - reference/formats.md
      - reference/profiling.md
      - reference/mlir.md
      - reference/errors.md
      - reference/safety.md
      - reference/benchmarks.md
  - Internals:
      - internals/architecture.md
      - internals/extending.md
      - internals/kernels.md
      - internals/tiers.md
      - internals/cuda.md
      - internals/testing.md
