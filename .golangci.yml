version: "2"

run:
  timeout: 15m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    depguard:
      rules:
        watcher:
          files: ["${base-path}/watcher/**", "!$test"]
          deny:
            - pkg: github.com/rollcall/rollcall/writer
              desc: the watcher reaches the writer only through the protocol
            - pkg: github.com/hashicorp/consul
              desc: the watcher does not talk to Consul
        writer:
          files: ["${base-path}/writer/**", "!$test"]
          deny:
            - pkg: github.com/rollcall/rollcall/watcher
              desc: the writer knows the watcher only through the protocol
            - pkg: k8s.io
              desc: the writer does not talk to Kubernetes
    forbidigo:
      forbid:
        - pattern: ^synctest\.Test$
          msg: use bubble.Test, which does not crash the race detector
    gocritic:
      # A condition only asks: no change of state hides in an initialiser.
      disable-all: true
      enabled-checks: [initClause, sloppyReassign]
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # The defaults, less the rule against messages that start with a name such as Consul.
      checks: [all, -ST1000, -ST1003, -ST1005, -ST1016, -ST1020, -ST1021, -ST1022]
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/rollcall/rollcall

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
