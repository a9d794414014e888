# The Consul ACL policy for `rollcall writer` and `rollcall sync-catalog`:
#
#   consul acl policy create -name rollcall -rules @writer-policy.hcl

# Each cluster's record, which fences its writes, and its claims on nodes.
key_prefix "rollcall/" {
  policy = "write"
}

# The clusters' synthetic nodes. Add a node_prefix rule for each
# --consul-node-name that starts otherwise.
node_prefix "k8s-sync" {
  policy = "write"
}

# Instances on other nodes, which imports and a drain's guard must see. Without this
# rule nothing that was imported is removed any more. Exports do not need it.
node_prefix "" {
  policy = "read"
}

# The instances and their checks. Narrow this to the names that clusters may
# register; any other Service is then rejected, and the rest still sync.
service_prefix "" {
  policy = "write"
}

# The session that shows which clusters have a writer. It belongs to the node of
# the agent that the writer talks to, so this can be narrowed to those agents.
session_prefix "" {
  policy = "write"
}
