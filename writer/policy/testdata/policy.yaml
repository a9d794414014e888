clusters:
  - match: prod-*
    nodeNames: [k8s-sync]
  - match: ci-*
    serviceNames: ["$cluster-*", "*-preview"]
    nodeNames: []
    maxInstances: 2000
    lease:
      maxTTL: 1m
      onStale: [warning, critical]
      maxExpireAfter: 1h
