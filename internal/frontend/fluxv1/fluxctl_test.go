package fluxv1

import (
	"os"
	"strings"
	"testing"
)

func TestFluxctlsArgumentsBecomeWeirs(t *testing.T) {
	for _, c := range []struct{ env, args, want, token string }{
		{args: "--k8s-fwd-ns flux list-workloads -a", want: "--state-namespace=flux workloads"},
		{args: "lock -c a:deployment/b -m save --user -a", want: "lock -w a:deployment/b --message=save --user=-a"},
		{args: "release --workload=a:deployment/b -i b:2 -w", want: "release --workload=a:deployment/b -i b:2 --wait"},
		{env: "FLUX_URL=http://a/api/flux", args: "sync", want: "sync --url=http://a"},
		{env: "FLUX_URL=http://a/api/flux", args: "-u=http://b/api/flux/ sync", want: "sync --url=http://b"},
		{env: "FLUX_URL=http://a/api/flux", args: "version", want: "version"},
		{env: "FLUX_URL=http://a/api/flux", args: "--help", want: "--help"},
		{args: "--token one sync", want: "sync", token: "one"},
		{args: "sync --token=one==", want: "sync", token: "one=="},
		{args: "sync -tone", want: "sync", token: "one"},
		{env: "WEIR_TOKEN=two", args: "-t one sync", want: "sync", token: "one"},
		{env: "WEIR_TOKEN=two", args: "sync", want: "sync", token: "two"},
		{env: "FLUX_SERVICE_TOKEN=three", args: "sync", want: "sync", token: "three"},
	} {
		for _, name := range []string{"FLUX_URL", "WEIR_TOKEN", "WEAVE_CLOUD_TOKEN", "FLUX_SERVICE_TOKEN"} {
			t.Setenv(name, "")
		}
		if name, value, given := strings.Cut(c.env, "="); given {
			t.Setenv(name, value)
		}
		if got := strings.Join(FluxctlArgs(strings.Fields(c.args)), " "); got != c.want || os.Getenv("WEIR_TOKEN") != c.token {
			t.Errorf("%s %s: got %q with the token %q", c.env, c.args, got, os.Getenv("WEIR_TOKEN"))
		}
	}
}
