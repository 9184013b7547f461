package source

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	watcher "github.com/fluxcd/source-watcher/api/v2/v1beta1"
	"github.com/google/go-cmp/cmp"

	"github.com/weir-gitops/weir/internal/artifact"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func store(t *testing.T, texts map[string]string) (*artifact.Blobs, artifact.FileSet) {
	blobs, err := artifact.OpenBlobs(t.TempDir())
	check(t, err)
	set := artifact.FileSet{}
	for name, text := range texts {
		blob, err := blobs.Copy(strings.NewReader(text))
		check(t, err)
		set[name] = artifact.File{Blob: blob}
	}
	return blobs, set
}

func TestWhichFilesAnArtifactHas(t *testing.T) {
	all := strings.Fields(".gitignore .sops.yaml a.yaml a/b.md a/c/d.md e.md logo.png")
	for name, c := range map[string]struct {
		files map[string]string
		spec  *string
		want  string
	}{
		"the defaults": {want: "a.yaml a/b.md a/c/d.md e.md"},
		"any pattern":  {spec: new("*.md"), want: ".sops.yaml a.yaml logo.png"},
		"only some":    {spec: new("/*\n!/a/"), want: "a/b.md a/c/d.md"},
		"a directory's own": {
			files: map[string]string{".sourceignore": "*.md", "a/c/.sourceignore": "!*.md"},
			want:  ".sops.yaml a.yaml a/c/d.md logo.png",
		},
		"the spec comes last": {
			files: map[string]string{"a/.sourceignore": "*.md"}, spec: new("!b.md"),
			want: ".sops.yaml a.yaml a/b.md e.md logo.png",
		},
		"saved on Windows": {files: map[string]string{".sourceignore": "\ufeff*.md\r\n*.png\r\n"}, want: ".sops.yaml a.yaml"},
	} {
		_, set := store(t, c.files)
		rules, err := readIgnoreRules(set, c.spec)
		check(t, err)
		same(t, name, strings.Join(slices.DeleteFunc(slices.Clone(all), rules.ignores), " "), c.want)
	}
}

func TestWhatACopyPutsWhere(t *testing.T) {
	blobs, set := store(t, map[string]string{
		"apps/base/a.yaml": "a: {b: 1, c: [1]}", "apps/base/deep/b.yaml": "",
		"apps/prod/a.yaml": "a: {c: [2]}", "apps/README.md": "",
	})
	from := &Artifact{}
	check(t, from.setFiles(blobs, set))
	for _, c := range []struct{ from, to, exclude, want string }{
		{"apps/base/", "", "", "base/a.yaml base/deep/b.yaml"},
		{"apps/base/**", "x/", "", "x/a.yaml x/deep/b.yaml"},
		{"apps/**", "", "*.md", "base/a.yaml base/deep/b.yaml prod/a.yaml"},
		{"apps/**", "", "base/**", "README.md prod/a.yaml"},
		{"apps/*/a.yaml", "", "", "apps/base/a.yaml apps/prod/a.yaml"},
		{"apps/README.md", "x/", "", "x/README.md"},
		{"apps/README.md", "x", "", "x"},
		{"apps/none", "", "", "the source has no apps/none"},
		{"none/**", "", "", "no file matches"},
		{"apps/", "../x", "", "@artifact/../x is not a path under @artifact/"},
	} {
		into := copier{blobs: blobs, into: artifact.FileSet{}}
		err := into.copy(from, c.from, watcher.CopyOperation{To: "@artifact/" + c.to, Exclude: strings.Fields(c.exclude)})
		got := strings.Join(slices.Sorted(maps.Keys(into.into)), " ")
		if err != nil {
			got = err.Error()
		}
		same(t, c.from+" to "+c.to, got, c.want)
	}

	merged := copier{blobs: blobs, into: artifact.FileSet{}}
	for _, name := range []string{"apps/base/a.yaml", "apps/prod/a.yaml"} {
		check(t, merged.copy(from, name, watcher.CopyOperation{To: "@artifact/values.yaml", Strategy: watcher.MergeStrategy}))
	}
	text, err := merged.into["values.yaml"].Bytes()
	check(t, err)
	same(t, "merged", string(text), "a:\n  b: 1\n  c:\n  - 2\n")
}

func TestAPathPatternGivesAnArtifactForEachDirectory(t *testing.T) {
	specs := []watcher.OutputArtifact{{Name: "{app}-{env}", Copy: []watcher.CopyOperation{{From: "@repo/apps/{app}/{env}/**"}}}}
	dirs := []string{"apps", "apps/Web", "apps/Web/prod", "apps/Web/prod/deep", "docs/a/b"}
	requests, err := expand("apps/{app}/{env}", dirs, specs)
	check(t, err)
	same(t, "artifacts", len(requests), 1)
	same(t, "name", requests[0].Name, "web-prod")
	same(t, "from", requests[0].Copy[0].From, "@repo/apps/Web/prod/**")
	same(t, "labels", requests[0].labels, map[string]string{"app": "web", "env": "prod"})
	for pattern, dir := range map[string]string{"{app}/{env": "a/b", "{app}": "a", "{app}/{env}": "a b/c"} {
		if _, err := expand(pattern, []string{dir}, specs); err == nil {
			t.Errorf("%s is taken for %s", pattern, dir)
		}
	}
}

func TestTheHighestTagInARange(t *testing.T) {
	tags := strings.Fields("latest 1.9.0 v1.10.0 1.11 2.0.0-rc.1 2.0.0-beta.1 0.1.0_build")
	for _, c := range []struct{ versions, filter, want string }{
		{"*", "", "v1.10.0"}, {"~1.9", "", "1.9.0"}, {">=0.0.0-0", "", "2.0.0-rc.1"}, {">=0.0.0-0", "beta", "2.0.0-beta.1"},
		{"0.x", "", "0.1.0_build"}, {"3.x", "", ""},
	} {
		got, err := highestTag(tags, c.versions, c.filter)
		same(t, c.versions+" "+c.filter, got, c.want)
		same(t, "whether it fails", err != nil, c.want == "")
	}
}

func TestWeirsCloudIdentityIsOnlyForTheSpecThatGitHas(t *testing.T) {
	const inGit = `{"spec": {"url": "oci://example.com/a", "provider": "gcp", "interval": "1m"}}`
	for edit, want := range map[string]bool{
		`{"timeout": "60s", "suspend": true, "interval": "60s"}`: true,
		`{"url": "oci://example.com/b"}`:                         false, `{"proxySecretRef": {"name": "own"}}`: false,
		`{"certSecretRef": {"name": "own"}}`: false, `{"insecure": true}`: false,
	} {
		var live sourcev1.OCIRepository
		check(t, json.Unmarshal([]byte(inGit), &live))
		check(t, json.Unmarshal([]byte(edit), &live.Spec))
		same(t, edit, (&ociFetcher{ociRepository: &ociRepository{Spec: live.Spec}}).matchesManifest([]byte(inGit)), want)
	}
}

func TestASourceNamesWhatItsArtifactLeavesOut(t *testing.T) {
	blobs, set := store(t, map[string]string{"a.yaml": "a"})
	set["big.bin"] = artifact.File{}
	a := &Artifact{Revision: "r", Links: []string{"link"}}
	check(t, a.setFiles(blobs, set))
	same(t, "the message", a.storedMessage(),
		"stored artifact for revision 'r'; it leaves out the symlinks link; it leaves out these, which have over 32 MiB: big.bin")
}

func TestAnArchiveIsTheSameForTheSameFilesAndOpensToThem(t *testing.T) {
	blobs, set := store(t, map[string]string{"a/b.yaml": "b", "run.sh": "echo", "empty": ""})
	set["run.sh"] = artifact.File{Blob: set["run.sh"].Blob, Executable: true}
	original, copied := &Artifact{}, &Artifact{}
	check(t, original.setFiles(blobs, set))
	archive, err := original.archive()
	check(t, err)
	extracted, _, err := blobs.Extract(archive)
	check(t, err)
	same(t, "the files are the same", maps.Equal(extracted, set), true)
	check(t, copied.setFiles(blobs, extracted))
	again, err := copied.archive()
	check(t, err)
	same(t, "digest", again.Sum, archive.Sum)
}
