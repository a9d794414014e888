# Makes the namespace $NS and the Secrets that the chart's tests name.
rollcall certs ca
rollcall certs writer "rollcall-writer.$NS.svc"
rollcall certs cluster prod-eu
consul acl policy create -name rollcall -rules @deploy/consul/writer-policy.hcl
consul acl token create -policy-name rollcall | awk '$1 == "SecretID:" { print $2 }' >token

kubectl create namespace "$NS"
secret() { kubectl -n "$NS" create secret generic "$@"; }
secret rollcall-writer-tls --from-file=certs/ca.crt,tls.crt=certs/writer.crt,tls.key=certs/writer.key
secret rollcall-watcher-tls --from-file=certs/ca.crt,tls.crt=certs/cluster-prod-eu.crt,tls.key=certs/cluster-prod-eu.key
secret consul --from-file=token,tls.crt="$CONSUL_CA"
