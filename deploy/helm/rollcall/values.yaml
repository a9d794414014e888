# The defaults install a writer and a watcher, with mutual TLS between them.
# docs/install.md has the steps, and docs/chart.md has examples of these values.

# What the names of objects start with, in at most 42 bytes. Empty means the release's name,
# followed by -rollcall unless it has that word.
fullnameOverride: ""
# Labels for every object and pod. No selector has them, so they can change.
commonLabels: {}
# Further objects, in the release's namespace unless they name another. One that is
# given as a string is a Helm template.
extraObjects: []

# No image is published: docs/install.md shows how to push one.
image:
  repository: rollcall
  # With neither tag nor digest, a pushed chart runs the digest that was pushed with it,
  # and any other the tag in its appVersion.
  tag: ""
  # sha256:HEX pins the image, whatever the tag points at.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# The writer takes the streams of any number of clusters and writes to Consul.
writer:
  enabled: true
  replicas: 2
  # A Secret with tls.crt, tls.key and ca.crt. Empty means RELEASE-writer-tls.
  tlsSecret: ""
  # The clusters to admit, as in docs/security.md. Empty admits all.
  policy: {}
  # Let clusters read the catalog, for their cluster.import and syncCatalog.toK8S.
  # With a policy, each reads only its importNames.
  serveImports: false
  # These three also apply to syncCatalog.enabled.
  auditInterval: 10s
  reapHold: 15m
  # Log every change to an instance, with its cluster, Service, pod and reason.
  logChanges: false
  service:
    # A load balancer must pass TCP through.
    type: ClusterIP
    port: 7400
    annotations: {}
    # These two are for the type LoadBalancer.
    loadBalancerClass: ""
    loadBalancerSourceRanges: []
    # Cluster or Local, for the types LoadBalancer and NodePort.
    externalTrafficPolicy: ""

  # The watcher and syncCatalog have the rest of these keys too.
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  serviceAccount:
    annotations: {}
  # For the pods, added to pod.annotations and pod.labels.
  annotations: {}
  extraLabels: {}
  # Each of these, if set, replaces the one under pod.
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []

# The watcher streams this cluster's Services to a writer.
watcher:
  enabled: true
  replicas: 2
  # Each HOST:PORT. Empty means this release's writer.
  writers: []
  # A Secret with tls.crt, tls.key and ca.crt. Empty means RELEASE-watcher-tls.
  tlsSecret: ""
  # The name in the writer's certificate, if it is not the host in writers.
  tlsServerName: ""
  # Take over, in place, what consul-k8s registered.
  adopt: false

  # As for the writer.
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  serviceAccount:
    annotations: {}
  annotations: {}
  extraLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []

# The block of this name in the consul-k8s chart can be pasted here whole.
# docs/chart.md says what becomes of each of its keys.
syncCatalog:
  # Run both halves in one process, in place of the writer and the watcher above.
  # It needs no certificates, and adopts what consul-k8s registered.
  enabled: false
  replicas: 2
  # As for the writer. Those that are null also take YAML in a string, as in consul-k8s.
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  serviceAccount:
    annotations: null
  annotations: null
  extraLabels: {}
  priorityClassName: ""
  nodeSelector: null
  tolerations: null
  affinity: null
  topologySpreadConstraints: []
  # Empty means log.level.
  logLevel: ""
  # Metrics are always on port 8080. This serves them on a second port too, and
  # gives the pods prometheus.io annotations.
  metrics:
    enabled: false
    port: 20300
    path: /metrics

  # The rest selects and names Services, for the watcher too. The names and the
  # defaults are those of the consul-k8s chart.

  # Sync Services that have no consul.hashicorp.com/service-sync annotation.
  default: true
  k8sAllowNamespaces: ["*"]
  k8sDenyNamespaces: [kube-system, kube-public]
  # The one namespace to sync, in place of k8sAllowNamespaces.
  k8sSourceNamespace: ""
  syncClusterIPServices: true
  syncLoadBalancerEndpoints: false
  # ExternalOnly, ExternalFirst or InternalOnly.
  nodePortSyncType: ExternalFirst
  ingress:
    enabled: false
    # Also applies to Gateways.
    loadBalancerIPs: false
  # HTTPRoutes and GRPCRoutes stand in for their Services, as Ingresses do.
  gateway:
    enabled: false
  addK8SNamespaceSuffix: true
  consulPrefix: ""
  k8sTag: k8s
  # Empty means k8s-sync, as in consul-k8s, with syncCatalog.enabled or
  # watcher.adopt. Any other watcher gets nodes of its own, k8s-sync-ID.
  consulNodeName: ""

  # false leaves Consul as it is, and only imports. That needs syncCatalog.enabled.
  toConsul: true
  # Make an ExternalName Service for each Consul name, as in docs/imports.md. The
  # consul-k8s chart has this on by default. null is off, but after a move from
  # consul-k8s `rollcall status` reports the Services that it has left; false does not.
  toK8S: null
  # Their namespace, which must exist. Empty means the release's, as in consul-k8s.
  k8sWriteNamespace: ""
  # The prefix of their names.
  k8sPrefix: ""
  # They point at NAME.service.DOMAIN. This is global.domain in the consul-k8s chart.
  consulDomain: consul

# This cluster, for the watcher or syncCatalog.enabled.
cluster:
  # A DNS label. Empty means the ID in the watcher's certificate, or else one
  # that derives from the UID.
  id: ""
  # A UUID that tells this cluster from another with the same ID. Empty means the
  # UID of a Namespace: see rbac.readKubeSystem.
  uid: ""
  # Tags and meta for every instance, and the weight of those that have no
  # service-weight annotation. A weight of 0 means the default, which is 1.
  # No meta key may start with consul-, rollcall- or external-.
  extraTags: []
  extraMeta: {}
  defaultWeight: 0
  # all, primary, ipv4 or ipv6.
  ipFamily: all
  # Instances per Consul node. 0 means 1000, or no limit for a named node, such as
  # that of syncCatalog.enabled or watcher.adopt. Set 1000 there: a large node slows Consul.
  nodeCapacity: 0
  # Adopt a Service even if that moves it to another port than consul-k8s
  # registered, or erases its named ports. Otherwise that Service is refused.
  acceptPortChanges: false
  resyncInterval: 10m
  # How long an instance stays after the address of its load balancer, Ingress
  # or node has gone blank. 0 is not at all.
  addressGrace: 5m
  # After leaseTTL without a healthy watcher the cluster is stale, and its passing
  # checks follow onStale: auto, keep, warning or critical. With auto they turn
  # critical if the cluster is silent and others serve its names. expireAfter later
  # (0 is never), a writer that is still running removes the cluster from Consul.
  leaseTTL: 30s
  onStale: auto
  expireAfter: 72h
  # Let `helm uninstall` remove the cluster from Consul. With syncCatalog.enabled,
  # what consul-k8s left on the node under k8sTag goes too.
  purgeOnUninstall: false
  # Give Services that have the annotation rollcall/import or rollcall/failover their
  # endpoints from Consul, as in docs/imports.md.
  import: false
  # The networks whose addresses may be imported, such as 192.0.2.0/24. Empty means all.
  importCIDRs: []
  # Keep pods that list the readiness gate rollcall/registered unready until Consul
  # has them as passing, as in docs/readiness-gates.md. The watcher may then read all pods.
  readinessGates: false
  # How long a pod waits before its gate passes all the same. 0 is never.
  readinessGateTimeout: 10m
  # Keep the conditions rollcall/Exported and rollcall/Imported in the status of Services. The
  # watcher may then patch that status; see docs/security.md#conditions.
  conditions: false

# The rights of the watcher or of syncCatalog.enabled.
rbac:
  # Grant rights only in the namespaces that syncCatalog.k8sAllowNamespaces or
  # k8sSourceNamespace lists, with a Role in each. They must exist.
  namespaced: false
  # Only NodePort Services need Nodes. This takes a ClusterRole.
  readNodes: true
  # The UID of kube-system is the cluster's. This takes a ClusterRole. Without it the
  # UID is cluster.uid, or else that of the first listed Namespace. Before you turn it
  # off for a cluster that is already in Consul, set cluster.uid to the UID that it has.
  readKubeSystem: true

# Consul, for the writer or syncCatalog.enabled.
consul:
  # HOST, HOST:PORT or a URL, or several with commas. The port defaults to 8500,
  # or to 8501 with caSecret. $(HOST_IP) is the node's address.
  address: consul-server.consul.svc
  datacenter: ""
  # An ACL token with the policy in deploy/consul/.
  tokenSecret:
    name: ""
    key: token
  # Or a Kubernetes auth method, to log in with the pod's ServiceAccount.
  authMethod: ""
  # Consul's CA. Naming it turns HTTPS on.
  caSecret:
    name: ""
    key: tls.crt
  tlsServerName: ""
  # A Secret with tls.crt and tls.key, if Consul verifies its clients.
  clientCertSecret: ""
  # Install although a parent chart has global.enableConsulNamespaces or
  # global.adminPartitions.enabled. rollcall uses no namespace or partition.
  ignoreEnterpriseGlobals: false

# Plaintext between watcher and writer. Everyone who can connect is then an admin.
insecure: false

# Have cert-manager fill the TLS Secrets. A watcher then needs cluster.id.
certManager:
  enabled: false
  # An issuer that serves rollcall alone and sets ca.crt, as {name, kind, group}.
  # Empty makes a CA in the release's namespace.
  issuerRef: {}
  duration: 2160h
  # Further names and addresses by which the writer is dialled.
  dnsNames: []
  ipAddresses: []
  # Further certificates, each ROLE/NAME: admin/ops fills RELEASE-admin-ops-tls.
  callers: []

# A NetworkPolicy for each Deployment.
networkPolicy:
  enabled: false
  # Who may reach the writer besides this release's pods, as NetworkPolicy peers.
  writerFrom: []
  # Who may reach the metrics. Empty means everyone.
  metricsFrom: []
  # Egress rules that lead to Consul, the API server and the writers of other releases.
  # The chart adds DNS and its own writer. Empty leaves egress alone.
  egress: []

# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s

# The alerts of monitoring/alerts.yaml, for the Prometheus Operator.
prometheusRule:
  enabled: false
  labels: {}
  # Names of alerts to leave out.
  disabledAlerts: []
  # Labels for every alert, such as the team to route it to. An alert's own labels win.
  alertLabels: {}
  # Where rollcall's docs are served. Each alert then links its section as runbook_url.
  runbookURL: ""

# monitoring/dashboard.json in a ConfigMap, for Grafana's sidecar.
dashboard:
  enabled: false
  # Empty means the release's.
  namespace: ""
  # Empty means grafana_dashboard: "1".
  labels: {}
  annotations: {}

log:
  level: info
  format: text

# The requests fit 10,000 instances and the limits 100,000, in up to 60,000 Services:
# for a writer, those of all its clusters, up to 500. See docs/performance.md.
resources:
  writer:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  watcher:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}
  syncCatalog:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 1Gi}

# One for each Deployment that has several replicas.
podDisruptionBudget:
  enabled: true

# For every pod.
pod:
  annotations: {}
  labels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Empty spreads each Deployment over nodes and zones where it can. A constraint
  # without a labelSelector gets that of the Deployment.
  topologySpreadConstraints: []
  # On OpenShift the chart leaves out each ID that is 65532.
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
