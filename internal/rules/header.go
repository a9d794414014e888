package rules

// WriterHeader is the header in which a writer's answer to a gRPC health check
// gives its advertised address. It tells which writer a load balancer chose.
const WriterHeader = "rollcall-writer"
