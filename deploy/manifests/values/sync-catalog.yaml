syncCatalog:
  enabled: true
