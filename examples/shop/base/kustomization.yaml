# The overlay includes this directory, so weir never deploys it on its own.
resources:
  - cache.yaml
  - web.yaml
