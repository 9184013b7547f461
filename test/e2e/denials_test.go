package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	admission "k8s.io/api/admission/v1"
	core "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// quoteSecret writes a Secret's value as admission checks do.
func quoteSecret(raw []byte) string {
	var quoted core.Secret
	if json.Unmarshal(raw, &quoted) != nil {
		return "none"
	}
	value := string(quoted.Data["key"])
	folded, _ := yaml.Marshal(map[string]string{"value": value})
	return fmt.Sprintf("%.14s... %q %s %s", value, value, folded, base64.StdEncoding.EncodeToString([]byte(value)))
}

// quotingWebhook answers each change to the world's Secrets with their old and new values: in a denial, or once
// lenient, in a warning.
func (w *world) quotingWebhook(lenient *atomic.Bool) {
	w.t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		var review admission.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			return
		}
		text := "rotate it first: was " + quoteSecret(review.Request.OldObject.Raw) + ", is " +
			quoteSecret(review.Request.Object.Raw)
		review.Response = &admission.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: text}}
		if lenient.Load() {
			review.Response = &admission.AdmissionResponse{
				UID: review.Request.UID, Allowed: true, Warnings: []string{strings.Join(strings.Fields(text), " ")},
			}
		}
		_ = json.NewEncoder(rw).Encode(review)
	}))
	w.t.Cleanup(server.Close)
	authority := certificateOf(server)
	hook := webhook("UPDATE, DELETE", "caBundle: "+base64.StdEncoding.EncodeToString(authority))
	w.byHand(strings.NewReplacer("https://127.0.0.1:1", server.URL, "configmaps", "secrets").Replace(hook), "apply")
	w.byHand(guardedSecret("trial", "1"), "create")
	eventually(w.t, "the webhook is in force", func() bool {
		return strings.Contains(w.kubectlWith("", "delete", "secret/trial", "--dry-run=server").stderr, "rotate it first")
	})
}

func guardedSecret(name, value string) string {
	return withMetadata(secret(name, value), `labels: {guarded: "yes"}`)
}

func TestAWebhookThatQuotesASecretShowsNoValueAnywhere(t *testing.T) {
	w := newWorld(t)
	in := newInbox(t)
	// Each is long enough for YAML to fold, and has the word that the test looks for at its beginning and at its end.
	value := func(word string) string {
		return word + "X9 \"tr0ub4dor\" <&> it's " + strings.Repeat("staple ", 12) + word + "\tend\n" + word
	}
	version := func(plain, chart string) files {
		return with(chartIn("charts/app", "1.0.0", files{"templates/secret.yaml": guardedSecret("charted", value(chart))}),
			w.app(""), files{"changed.yaml": guardedSecret("changed", value(plain))})
	}
	w.commit(with(version("aardvark", "bandicoot"), files{"pruned.yaml": guardedSecret("pruned", value("capybara"))}))
	d := w.withHelm("--notify-after", "100ms", "--notify-json-file", w.file("json-url", in.URL+"/json\n"))
	d.weir("sync", "--wait").exits(0)
	var lenient atomic.Bool
	w.quotingWebhook(&lenient)

	shown := d.refused(files{"pruned.yaml": deleted}).says("secret/pruned", "rotate it first").text()
	in.await("secret/pruned", "rotate it first")
	shown += d.refused(version("dormouse", "echidna")).says("secret/changed", "rotate it first").text()
	in.await("secret/changed", "rotate it first")
	in.await("helmrelease/app", "rotate it first")
	shown += w.kubectl("get", "hrs/app", "-o", "yaml") + w.helm("history", "app").text() + d.weir("status").text()
	w.awaitKubectl("rotate it first", "get", "events", "-o", "yaml")

	lenient.Store(true)
	w.commit(files{"changed.yaml": guardedSecret("changed", value("flamingo"))})
	shown += d.weir("sync").says("rotate it first").text()

	shown += d.Log() + d.weir("history", "-o", "json").text() + w.kubectl("get", "events", "-o", "yaml") +
		strings.Join(in.told(), "")
	for _, word := range []string{"aardvark", "bandicoot", "capybara", "dormouse", "echidna", "flamingo"} {
		lacks(t, shown, word, base64.StdEncoding.EncodeToString([]byte(word[:6])))
	}
	lacks(t, shown, "tr0ub4dor", "staple")
}
