// Command weir keeps a Kubernetes cluster equal to a git repo.
package main

import (
	"os"

	"github.com/weir-gitops/weir/internal/cli"
)

func main() { os.Exit(cli.Main()) }
