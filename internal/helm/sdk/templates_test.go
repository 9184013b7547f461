package sdk

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	v2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/kube/fake"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
	"k8s.io/client-go/rest"
)

type chartFiles map[string]string

func (files chartFiles) load(t *testing.T) *v2.Chart {
	t.Helper()
	buffered := []*archive.BufferedFile{{Name: "Chart.yaml", Data: []byte("{apiVersion: v2, name: shop, version: 1.0.0}")}}
	for name, text := range files {
		buffered = append(buffered, &archive.BufferedFile{Name: name, Data: []byte(text)})
	}
	chart, err := loader.LoadFiles(buffered)
	if err != nil {
		t.Fatal(err)
	}
	return chart
}

// helm runs actions that keep their records in memory, and write to no cluster.
type helm struct {
	cfg *action.Configuration
	// release is nil for Helm as it comes.
	release *Release
	timeout time.Duration
}

func newHelm(release *Release) *helm {
	cfg := action.NewConfiguration()
	cfg.Releases = storage.Init(driver.NewMemory())
	cfg.KubeClient = &fake.PrintingKubeClient{Out: io.Discard}
	cfg.Capabilities = common.DefaultCapabilities
	cfg.RESTClientGetter = getter{&rest.Config{Host: "127.0.0.1:1"}}
	return &helm{cfg: cfg, release: release, timeout: time.Minute}
}

func newRelease() *Release { return new(Cluster).Release(Name{"shop", "web"}) }

// deploy installs, or upgrades with the values reused.
func (h *helm) deploy(ctx context.Context, chart *v2.Chart, values Values) (*release.Release, error) {
	templates := &delegation{}
	if h.release != nil {
		templates = h.release.delegateTemplates(ctx, h.cfg, chart, values, Rendering{}, h.timeout)
	}
	var made any
	_, err := h.cfg.Releases.Last("web")
	if err != nil {
		install := action.NewInstall(h.cfg)
		install.ReleaseName, install.Namespace, install.SkipSchemaValidation = "web", "shop", h.release != nil
		made, err = install.Run(chart, values)
	} else {
		upgrade := action.NewUpgrade(h.cfg)
		upgrade.Namespace, upgrade.ReuseValues, upgrade.SkipSchemaValidation = "shop", true, h.release != nil
		made, err = upgrade.Run("web", chart, values)
	}
	if err != nil {
		return nil, cmp.Or(templates.err, err)
	}
	return made.(*release.Release), nil
}

// record is what a revision stores of its chart and its output.
func record(r *release.Release) map[string]string {
	all := map[string]string{"manifest": r.Manifest, "notes": r.Info.Notes}
	for _, hook := range r.Hooks {
		all["hook "+hook.Path] = hook.Manifest
	}
	for _, file := range r.Chart.Templates {
		all[file.Name] = string(file.Data)
	}
	return all
}

const showAll = `kind: ConfigMap
metadata: {name: {{ .Chart.Name }}}
values: {{ toJson .Values }}
list: {{ toYaml .Values.list | quote }}
numbers: {{ .Values.big }} {{ .Values.given }}
release: {{ toJson .Release }}
server: {{ .Capabilities.KubeVersion }} {{ .Capabilities.APIVersions.Has "apps/v1" }} {{ .Template.Name }}
`

func TestAWorkerRendersWhatHelmWould(t *testing.T) {
	for name, files := range map[string]chartFiles{
		"no template":  {},
		"only helpers": {"templates/_helpers.tpl": `{{ define "x" }}x{{ end }}`},
		"all features": {
			"Chart.yaml": `{apiVersion: v2, name: shop, version: 1.0.0, dependencies: [
				{name: db, version: 1.0.0, alias: first, import-values: [{child: shared, parent: imported}]},
				{name: db, version: 1.0.0, alias: second},
				{name: db, version: 1.0.0, alias: third, condition: third.enabled}]}`,
			"values.yaml":            "{big: 10000000, list: [], map: {}, none: null, global: {deep: {lists: [[]]}}, gone: 1}",
			"values.schema.json":     `{"required": ["big"]}`,
			"config/a.txt":           "{{ .Release.Name }}",
			"templates/all.yaml":     showAll + `file: {{ tpl (.Files.Get "config/a.txt") . }} {{ include "db.name" . }}`,
			"templates/hook.yaml":    "kind: Job\nmetadata: {name: migrate, annotations: {helm.sh/hook: test}}",
			"templates/empty.yaml":   "{{ if false }}x{{ end }}",
			"templates/NOTES.txt":    "Revision {{ .Release.Revision }}",
			"charts/db/Chart.yaml":   "{apiVersion: v2, name: db, version: 1.0.0}",
			"charts/db/values.yaml":  "{list: [1], shared: {port: 5432}}",
			"charts/db/templates/_h": `{{ define "db.name" }}db of {{ .Chart.Name }}{{ end }}`,
			"charts/db/templates/a":  showAll,
		},
	} {
		t.Run(name, func(t *testing.T) {
			plain, ours := newHelm(nil), newHelm(newRelease())
			for _, values := range []Values{
				{"given": int64(10000000), "gone": nil, "third": Values{"enabled": false}, "second": Values{"list": []any{}}},
				{"later": 1.5},
			} {
				want, errWant := plain.deploy(t.Context(), files.load(t), Clone(values))
				got, errGot := ours.deploy(t.Context(), files.load(t), Clone(values))
				if errWant != nil || errGot != nil {
					t.Fatal(errWant, errGot)
				}
				if diff := gocmp.Diff(record(want), record(got)); diff != "" {
					t.Errorf("revision %d (-Helm +weir):\n%s", want.Version, diff)
				}
			}
		})
	}
}

func TestAWorkerFailsInHelmsWords(t *testing.T) {
	for _, files := range []chartFiles{
		{"templates/a.yaml": "a: 1\nb: {{ required \"give b\" .Values.b }}"},
		{"templates/a.yaml": "{{ .Values.a.b }}"},
		{"templates/_a.tpl": "{{ if }}"},
		{"templates/a.yaml": "a: b: c"},
		{"values.schema.json": `{"required": ["b"]}`},
	} {
		_, want := newHelm(nil).deploy(t.Context(), files.load(t), Values{})
		_, got := newHelm(newRelease()).deploy(t.Context(), files.load(t), Values{})
		if want == nil || got == nil || got.Error() != want.Error() {
			t.Errorf("%v:\ngot  %v\nwant %v", files, got, want)
		}
	}
}

const endless = "{{ range until 9999 }}{{ range until 9999 }}{{ range until 9999 }}{{ end }}{{ end }}{{ end }}"

func TestNoTemplateCanHurtTheProcess(t *testing.T) {
	for template, want := range map[string]string{
		`{{ range until 3 }}---{{ "\n" }}[{{ repeat 200000 "0," }}0]{{ "\n" }}{{ end }}`: "more keys and values than the limit of 500000",
		endless: "the templates of chart shop cannot be rendered: it did not finish in 100ms",
		`{{ $d := dict }}{{ $_ := set $d "self" $d }}{{ $d }}`:                         "it recurses without end",
		`{{ repeat 34000000 "#" }}`:                                                    "renders more than the limit of 32 MiB",
		`a: &a {{ repeat 100000 "x" }}` + "\nb: [{{ range until 1000 }}*a, {{ end }}]": "a.yaml: line 2 of its output: its aliases expand",
	} {
		h := newHelm(newRelease())
		if template == endless {
			h.timeout = 100 * time.Millisecond
		}
		_, err := h.deploy(t.Context(), chartFiles{"templates/a.yaml": template}.load(t), Values{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", template, err, want)
		}
	}
}

func TestANewerChangeEndsATemplateThatLoops(t *testing.T) {
	h := newHelm(newRelease())
	h.release.Superseded = func(harmless bool) bool { return harmless }
	_, err := h.deploy(t.Context(), chartFiles{"templates/a.yaml": endless}.load(t), Values{})
	if !errors.Is(err, ErrOvertaken) {
		t.Errorf("got %v", err)
	}
}

// Superseded tells of a change only once, so the answer must count even if the work has just run out of time.
func TestAChangeThatComesAsTheQuickTryEndsIsNotLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithTimeoutCause(t.Context(), quickRender, errNotQuick)
		defer stop()
		release := &Release{Superseded: func(bool) bool {
			<-ctx.Done()
			synctest.Wait()
			return true
		}}
		err := release.supervise(ctx, func(ctx context.Context) error {
			<-ctx.Done()
			return context.Cause(ctx)
		})
		if !errors.Is(err, ErrOvertaken) {
			t.Errorf("got %v", err)
		}
	})
}
