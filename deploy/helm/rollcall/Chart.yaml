apiVersion: v2
name: rollcall
description: Keeps the Consul catalog equal to the Services of Kubernetes clusters
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [consul, service-discovery]
