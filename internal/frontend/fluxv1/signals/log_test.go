package signals

import (
	"log/slog"
	"strings"
	"testing"
)

func TestADerivedLoggerKeepsFluxsKeys(t *testing.T) {
	var out strings.Builder
	log := slog.New(Handler{slog.NewTextHandler(&out, &slog.HandlerOptions{ReplaceAttr: RenameKeys})})
	log.With("app", "shop").Error("refused")
	for _, want := range []string{"ts=", "app=shop", "caller=log_test.go:", "component=sync-loop", "err=refused"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q lacks %s", out.String(), want)
		}
	}
}
