package fluxv1

import (
	"cmp"
	"os"
	"slices"
	"strings"
)

var (
	fluxctlCommands = map[string]string{
		"list-workloads":   "workloads",
		"list-controllers": "workloads",
		"list-images":      "images",
		"save":             "export",
	}
	// fluxctlFlags has -n and -m, since a short flag cannot be joined to an empty value.
	fluxctlFlags = map[string]string{
		"-u": "--url", "-t": "--token", "-n": "--namespace", "-m": "--message", "--k8s-fwd-ns": "--state-namespace",
		"-c": "-w", "--controller": "--workload", "--output-format": "--output", "--watch": "--wait",
	}
	// fluxctlTexts are the flags whose value may be any word, and must not be taken for a command or a flag.
	fluxctlTexts = []string{
		"-u", "--url", "-t", "--token", "--k8s-fwd-ns", "--context", "-n", "--namespace", "-m", "--message", "--user",
	}
)

const tokenVariable = "WEIR_TOKEN"

// FluxctlArgs turns fluxctl's usual commands into weir's, for scripts that run it in the daemon's container.
// The output is weir's own. weir has no flag for a token, so that is put in the environment.
func FluxctlArgs(args []string) (translated []string) {
	address := os.Getenv("FLUX_URL")
	token := cmp.Or(os.Getenv(tokenVariable), os.Getenv("WEAVE_CLOUD_TOKEN"), os.Getenv("FLUX_SERVICE_TOKEN"))
	for _, arg := range joinTexts(args) {
		flag, value, joined := strings.Cut(arg, "=")
		flag = cmp.Or(fluxctlFlags[flag], flag)
		switch {
		case flag == "--url" && joined:
			address = value
		case flag == "--token" && joined:
			token = value
		case arg == "-a" || arg == "--all-namespaces": // weir lists all unless it is given one
		case arg == "-w" && slices.Contains(translated, "release"): // there it is short for --watch
			translated = append(translated, "--wait")
		case joined:
			translated = append(translated, flag+"="+value)
		default:
			translated = append(translated, cmp.Or(fluxctlCommands[arg], flag))
		}
	}
	_ = os.Setenv(tokenVariable, token) // only a NUL makes it fail, and no argument has one
	if address != "" && len(translated) > 0 &&
		!slices.Contains([]string{"version", "help", "completion", "--help", "-h", "--version", "-v"}, translated[0]) {
		translated = append(translated, "--url="+strings.TrimSuffix(strings.TrimSuffix(address, "/"), "/api/flux"))
	}
	return translated
}

// joinTexts writes each of fluxctlTexts and its value as FLAG=VALUE.
func joinTexts(args []string) (joined []string) {
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case slices.Contains(fluxctlTexts, arg) && i+1 < len(args):
			i++
			joined = append(joined, arg+"="+args[i])
		case len(arg) > 2 && slices.Contains(fluxctlTexts, arg[:2]):
			joined = append(joined, arg[:2]+"="+strings.TrimPrefix(arg[2:], "="))
		default:
			joined = append(joined, arg)
		}
	}
	return joined
}
