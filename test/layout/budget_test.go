package layout

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Each package that the program links costs memory and start-up time, in the daemon and in every worker.
// Before you raise a budget, weigh the addition with GODEBUG=inittrace=1 and the benchmark.
const (
	maxPackages = 2210
	maxModules  = 284
)

func TestTheProgramsImportsStayWithinTheirBudget(t *testing.T) {
	const module = "{{with .Module}}{{.Path}}{{else}}std{{end}}"
	out, err := exec.Command("go", "list", "-deps", "-f", module, "../../cmd/weir").Output()
	if err != nil {
		t.Fatal(err)
	}
	moduleOfEach := strings.Fields(string(out))
	packages := len(moduleOfEach)
	modules := len(slices.Compact(slices.Sorted(slices.Values(moduleOfEach))))
	if packages > maxPackages || modules > maxModules {
		t.Errorf("weir links %d packages of %d modules, and the budget is %d of %d", packages, modules, maxPackages, maxModules)
	}
}
