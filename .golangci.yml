version: "2"
run:
  tests: true
  build-tags: [node]
  timeout: 40m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - gocyclo
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    gocyclo:
      min-complexity: 20
    staticcheck:
      # QF1008 would have x.Origin.String() be x.String(), which hides what is printed.
      checks: [all, -QF1008]
    errcheck:
      # Closing what was only read cannot lose anything.
      exclude-functions:
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (net.Listener).Close
        - (*os.File).Close
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
