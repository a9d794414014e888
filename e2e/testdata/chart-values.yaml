# A value other than the default for every flag that the chart sets.
writer:
  auditInterval: 7s
  reapHold: 1h
  policy:
    clusters:
      - match: prod-*
        maxInstances: 2000000
  service:
    port: 443
watcher:
  adopt: true
  tlsServerName: rollcall.example.com
syncCatalog:
  default: false
  k8sAllowNamespaces: [shop, bank]
  k8sDenyNamespaces: [lab]
  k8sSourceNamespace: shop
  syncClusterIPServices: false
  syncLoadBalancerEndpoints: true
  nodePortSyncType: InternalOnly
  ingress:
    enabled: true
    loadBalancerIPs: true
  addK8SNamespaceSuffix: false
  consulPrefix: eu-
  k8sTag: eu-1
  consulNodeName: k8s-sync-eu
cluster:
  id: prod-eu
  ipFamily: ipv6
  nodeCapacity: 2000000
  resyncInterval: 1h
  addressGrace: 0
  leaseTTL: 1m
  onStale: warning
  expireAfter: 0
consul:
  address: $(HOST_IP):8501
  datacenter: dc2
  authMethod: kubernetes
  caSecret:
    name: consul-ca
  tlsServerName: client.dc2.consul
  clientCertSecret: consul-client
log:
  level: debug
  format: json
