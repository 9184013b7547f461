package fluxyaml

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/test/testbed"
)

const lfsPointer = "version https://git-lfs.github.com/spec/v1\n" +
	"oid sha256:4d7a214614ab2935c943f9e0ff69d22eadbb8f32b1258daaa5e2ca24d17e2393\nsize 12345\n"

func configMap(name string) string {
	return "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: " + name + "}\n"
}

// generators is a .flux.yaml whose first command is on line 4.
func generators(commands ...string) string {
	text := "version: 1\ncommandUpdated:\n  generators:\n"
	for _, command := range commands {
		quoted, _ := json.Marshal(command)
		text += "  - command: " + string(quoted) + "\n"
	}
	return text
}

var switchedOn = render.Options{Generator: Generator{Timeout: time.Minute}}

// renderDir renders a directory that has the manifests a and b besides some files, as a new process would.
func renderDir(t *testing.T, options render.Options, files testbed.Files) render.Result {
	t.Helper()
	dir := t.TempDir()
	for _, some := range []testbed.Files{{"a": configMap("a"), "b": configMap("b")}, files} {
		if err := some.Write(dir); err != nil {
			t.Fatal(err)
		}
	}
	snap, err := git.OpenWorkdir([]string{dir})
	if err != nil {
		t.Fatal(err)
	}
	renderer := render.NewCache(git.NewCache(git.Options{}), options).NewRenderer()
	return renderer.Render(t.Context(), render.Input{Snapshot: snap, Paths: snap.Paths})
}

func TestPipeThatFailsAnywhereFailsItsPath(t *testing.T) {
	t.Parallel()
	for command, want := range map[string]string{
		"cat missing | cat":                                       "cat exited with code 1: cat: missing",
		"cat a missing | cat":                                     "cat exited with code 1",
		"cat a | no-such-program | cat; cat b":                    "no-such-program exited with code 127",
		"cat a | false\ncat b":                                    "false exited with code 1",
		"cat a\n(cat b; exit 3) | cat":                            "on line 2 of its command, a step exited with code 3",
		"set -e; { cat missing; cat a; } | cat":                   "exited with code 1",
		"for f in missing a; do cat $f | cat; done":               "cat exited with code 1",
		`echo "$(cat a missing | cat)"`:                           "cat exited with code 1",
		"echo \"`cat a missing | cat`\"":                          "cat exited with code 1",
		"f() { cat $1 2>/dev/null | cat; }; f missing; f a":       "cat exited with code 1",
		"cat a missing | cat || exit 1":                           "cat exited with code 1",
		"if false; then echo ${a:0:7}; fi; cat a missing | cat":   "cat exited with code 1",
		"grep . a missing | cat":                                  "grep exited with code 2",
		"sh -c 'cat a; kill -KILL $$' | cat":                      "sh exited with code 137",
		"cat - missing <<EOF | cat\n" + configMap("a") + "EOF":    "cat exited with code 1",
		"TOKEN=hunter2 sh -c 'exit 4' hunter2 | cat a":            "sh exited with code 4",
		"cd / && cat /no/such/file | cat && cd - >&2 && cat a\n#": "cat exited with code 1",
	} {
		result := renderDir(t, switchedOn, testbed.Files{fileName: generators("cat b", command)})
		said := fmt.Sprint(result.Problems)
		if !result.Unknown(".") || !strings.Contains(said, fileName+":5") ||
			!strings.Contains(said, want) || strings.Contains(said, "hunter2") {
			t.Errorf("%q: got %s, want %s", command, said, want)
		}
	}
}

func TestScriptThatWorksMeansWhatItMeansToTheShell(t *testing.T) {
	t.Parallel()
	for _, command := range []string{
		"cat a | cat", "cat a|cat|cat;", "cat a | # a comment\n cat # another",
		"cat a \\\n | cat", "< a cat | cat 2>/dev/null", "cat a | cat &\nwait",
		"yes | head -1 >&2; cat a", "seq 1000000 | cat | head -n 1 >&2; cat a", "while :; do echo; done | head -1; cat a",
		"grep nothing b | cat; cat a", "cat b | /bin/grep nothing | cat a -", "cat b | LC_ALL=C egrep nothing; cat a",
		"{ cat missing || true; } | cat a -", "cat b | false || cat a",
		"if echo | false; then cat b; else cat a; fi", "! echo | false && cat a",
		"false; test $? = 1 && cat a", "set -eu; f=a; g=$(echo $f); cd .; cat $g; :",
		"set -- b a; shift; cat $1; exit 0", "cat a & wait $!",
		": && echo | false && cat b; cat a",
		"f() { return 3; }; f; [ $? = 3 ] && cat a", "IFS=01; false; cat a | cat",
		"cat \\\n a \\\n; :", "exec 3<a; cat <&3 # a comment\n:",
		"cat <<-EOF >c\n\t$(echo a)\n\tEOF\ncat `cat c`", "for f in a b; do cat $f; break; done; exec true",
		"cat a\\\n| cat\\\n\n", "echo a | xargs -I{} cat {}",
		"if true && echo | false; then cat b; else cat a; fi", "while echo | false; do cat b; done; cat a",
		"cat <<EOF | sed s/NAME/a/\n" + configMap("NAME") + "EOF\n",
		"echo | cat <<'EOF'\n" + configMap("a") + "# $(false | false)\nEOF",
		"cat <<EOF\n" + configMap("$(echo a | cat)") + "EOF", "echo 'é | false' >&2; cat a | cat", "set -eu; (cat a) | (cat)",
		"cat $( (echo a) | cat)", "cat `echo a | sed 's/\\\\(x\\\\)/y/' | cat`", "cat `echo \\`echo a | cat\\` | cat`",
		"case a in a | b) cat a | cat;; esac",
		"echo a | while read -r f; do cat $f; done", "test $# = 0 && echo $((1 | 2)) | cat >&2 && cat a",
	} {
		result := renderDir(t, switchedOn, testbed.Files{fileName: generators(command)})
		if len(result.Problems) > 0 || len(result.Objects) != 1 || result.Objects[0].ID.Name != "a" {
			t.Errorf("%q: %d objects, and %v", command, len(result.Objects), result.Problems)
		}
	}
}

func TestObjectIsHeldIfItsGeneratorMayHaveStoppedWorking(t *testing.T) {
	t.Parallel()
	type files = testbed.Files
	both := files{fileName: generators("cat a", "cat b")}
	alike := generators("touch c", "cat c", "cp b c", "cat c", "cat a")
	onlyA := files{fileName: generators("cat a")}
	for name, c := range map[string]struct {
		before, after files
		dormant       bool
		// want is why b, which is no longer rendered, is held. It is empty if b is to be pruned.
		want string
	}{
		"falls silent": {before: both, after: files{fileName: both[fileName], "b": ""}, want: ":5 now prints no object"},
		"prints only words": {
			before: both, after: files{fileName: both[fileName], "b": "Try again"}, want: ":5 now prints no object",
		},
		"edited into silence": {
			before: both, after: files{fileName: generators("cat a", "grep nothing b | cat")}, want: ":5 now prints",
		},
		"all fall silent":  {before: both, after: files{fileName: generators("true")}, want: "its generators print no object"},
		"one of two alike": {before: files{fileName: alike}, after: files{fileName: alike, "b": ""}, want: ":7 now prints"},
		"config deleted":   {before: both, after: nil, want: "it has none now"},
		"flag forgotten": {
			before: both, after: files{fileName: both[fileName], "kustomization.yaml": "resources: [a]"},
			dormant: true, want: "no --manifest-generation",
		},
		"over a kustomization": {
			before: files{"kustomization.yaml": "resources: [a, b]"},
			after:  files{"kustomization.yaml": "resources: [a, b]", fileName: onlyA[fileName]},
			want:   "the kustomization in . is still there",
		},
		"goes on after a failure": {
			before: files{fileName: generators("cat c; cat a"), "c": configMap("b")},
			after:  files{fileName: generators("cat c; cat a")},
			want:   ":4 went on after a failure: on line 1 of its command, cat exited with code 1",
		},
		"fails in a loop": {
			before: both, after: files{fileName: generators("for f in missing a\ndo cat $f; done")},
			want: "on line 2 of its command, cat",
		},
		"fails before &&": {
			before: both, after: files{fileName: generators("cd missing && : && cat b; cat a")}, want: "cd exited",
		},
		"fails in a substitution": {
			before: both, after: files{fileName: generators(`echo "$(cat missing a)"`)}, want: "cat exited",
		},

		"object removed beside a step that always fails": {
			before: files{fileName: generators("rm missing; cat a b")}, after: files{fileName: generators("rm missing; cat a")},
		},
		"step that asks":     {before: both, after: files{fileName: generators("[ -f missing ] && cat missing; cat a")}},
		"step that may fail": {before: both, after: files{fileName: generators("cat missing || true; cat a")}},
		"generator removed":  {before: both, after: onlyA},
		"object removed":     {before: files{fileName: generators("cat a b")}, after: onlyA},
		"object removed beside commands that never print one": {
			before: files{fileName: generators("touch c", "echo Repo added", "cat a b")},
			after:  files{fileName: generators("echo Repo added", "touch c", "cat a")},
		},
		"object removed from a kustomization that is generated": {
			before: files{fileName: generators("cat a b"), "kustomization.yaml": "resources: [a, b]"},
			after:  files{fileName: onlyA[fileName], "kustomization.yaml": "resources: [a]"},
		},
	} {
		var b *object.Object
		for _, o := range renderDir(t, switchedOn, c.before).Objects {
			if o.ID.Name == "b" {
				b = o
			}
		}
		options := switchedOn
		if c.dormant {
			options = render.Options{Dormant: Generator{}}
		}
		after := renderDir(t, options, c.after)
		got := after.WhyNotGenerated(b.Unit, b.Generation) + after.WhyUnread(b.Unit)
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") || len(after.Failed) > 0 {
			t.Errorf("%s: got %q, want %q; problems: %v", name, got, c.want, after.Problems)
		}
	}
}

func TestLFSPointerThatAGeneratorPassesOnIsAnError(t *testing.T) {
	t.Parallel()
	inConfigMap := generators(`cat a; echo "data:"; echo "  big: |"; sed "s/^/    /" big`)
	inSecret := generators(`sed s/ConfigMap/Secret/ a; echo "data: {big: $(base64 < big | tr -d '\n')}"`)
	asPatch := "version: 1\npatchUpdated: {generators: [{command: cat a}], patchFile: big}"
	for config, want := range map[string]string{
		generators("cat a", "cat big"): "its output is a Git LFS pointer",
		inConfigMap:                    "the key big of ConfigMap a is a Git LFS pointer",
		inSecret:                       "the key big of Secret a is a Git LFS pointer",
		asPatch:                        "big: is a Git LFS pointer",
	} {
		result := renderDir(t, switchedOn, testbed.Files{fileName: config, "big": lfsPointer})
		if said := fmt.Sprint(result.Problems); !result.Unknown(".") || !strings.Contains(said, want) {
			t.Errorf("got %s, want %s", said, want)
		}
	}
}

func TestGeneratorsErrorShowsNoCredentialOfItsEnvironment(t *testing.T) {
	t.Setenv("CHARTS_TOKEN", "hunter2hunter2")
	t.Setenv("CHARTS_HOST", "charts.example.com")
	result := renderDir(t, switchedOn, testbed.Files{fileName: generators("set -x; false $CHARTS_HOST $CHARTS_TOKEN")})
	said := fmt.Sprint(result.Problems)
	if !strings.Contains(said, "false charts.example.com ***") || strings.Contains(said, "hunter2") {
		t.Error(said)
	}
}
