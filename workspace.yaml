load_from:
  - python_module: topk_assets.definitions
