package fluxv1

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/weir-gitops/weir/internal/images/workload"
)

// Flags are those flags of fluxd that have no counterpart among weir's own.
type Flags struct {
	// Mode is --flux-v1: weir takes Flux v1's defaults, and marks objects as it does.
	Mode bool

	Generate, GitSecret bool
	SyncTimeout         time.Duration
	Excluded            []string

	SyncState, SyncTag, NotesRef string
	Key                          KeyFlags
	Version                      bool

	set                                  *pflag.FlagSet
	dryGC, verify                        bool
	label                                string
	pollInterval                         time.Duration
	ecrRegions, ecrAccounts, ecrExcluded []string
}

// KeyFlags say where the deploy key is kept, and how one is made.
type KeyFlags struct {
	Secret, DataKey, MountPath, Dir string
	Bits                            uint
	Type, Format                    string
}

// BindSource adds the flags that say how a repo is read and applied. weir's own must have been added.
func (f *Flags) BindSource(set *pflag.FlagSet) {
	f.set = set
	set.BoolVar(&f.Mode, "flux-v1", false, "read, mark and prune as Flux v1 does, and take its defaults")
	set.BoolVar(&f.Generate, "manifest-generation", false, "obey .flux.yaml files, which run commands from the repo")
	set.DurationVar(&f.SyncTimeout, "sync-timeout", time.Minute, "limit on each command of a .flux.yaml that gives none")
	set.BoolVar(&f.GitSecret, "git-secret", false, "read the files that git-secret hides")
	set.StringSliceVar(&f.Excluded, "k8s-unsafe-exclude-resource",
		[]string{"*metrics.k8s.io/*", "webhook.certmanager.k8s.io/*", "v1/Event"},
		"with --flux-v1, never prune the kinds that match this `glob`; repeatable")
	set.BoolVar(&f.dryGC, "sync-garbage-collection-dry", false, "")
	f.hide("sync-garbage-collection-dry")
	f.alias("sync-garbage-collection", "prune")
	f.alias("k8s-namespace-whitelist", "k8s-allow-namespace")
	f.alias("kube-config", "kubeconfig")
	f.translate("k8s-default-namespace", nil)
}

// BindDaemon adds the flags that only a daemon takes. BindSource must have been called.
func (f *Flags) BindDaemon() {
	set := f.set
	set.StringVar(&f.SyncState, "sync-state", "",
		"where to note the commit applied: `git` for a tag, or secret (default: git with --flux-v1, else nowhere)")
	set.StringVar(&f.SyncTag, "git-sync-tag", "", "the `tag` that notes the commit applied (default flux-sync)")
	set.StringVar(&f.NotesRef, "git-notes-ref", "",
		"the `ref` of a git note on each commit that weir makes (default: flux with --flux-v1, else none)")
	set.StringVar(&f.label, "git-label", "", "the `name` of both the tag and the notes")
	set.StringVar(&f.Key.Secret, "k8s-secret-name", "flux-git-deploy",
		"the `Secret` that keeps a generated deploy key; giving it has one generated")
	set.StringVar(&f.Key.DataKey, "k8s-secret-data-key", "identity", "the deploy key's `name` in that Secret")
	set.StringVar(&f.Key.MountPath, "k8s-secret-volume-mount-path", "/etc/fluxd/ssh",
		"the `directory` where that Secret is mounted")
	set.StringVar(&f.Key.Dir, "ssh-keygen-dir", "", "a writable `directory` for the deploy key (default: a temporary one)")
	set.UintVar(&f.Key.Bits, "ssh-keygen-bits", 0, "-b of ssh-keygen")
	set.StringVar(&f.Key.Type, "ssh-keygen-type", "", "-t of ssh-keygen")
	set.StringVar(&f.Key.Format, "ssh-keygen-format", "", "-m of ssh-keygen")

	set.BoolVar(&f.Version, "version", false, "")
	set.BoolVar(&f.verify, "git-verify-signatures", false, "")
	set.DurationVar(&f.pollInterval, "registry-poll-interval", 0, "")
	set.StringSliceVar(&f.ecrRegions, "registry-ecr-region", nil, "")
	set.StringSliceVar(&f.ecrAccounts, "registry-ecr-include-id", nil, "")
	set.StringSliceVar(&f.ecrExcluded, "registry-ecr-exclude-id", nil, "")
	f.hide("version", "git-verify-signatures", "registry-poll-interval", "registry-ecr-region",
		"registry-ecr-include-id", "registry-ecr-exclude-id")
	for _, group := range ignoredFlags {
		for _, name := range strings.Fields(group.names) {
			set.String(name, "", "")
			if name == "registry-trace" || name == "k8s-in-cluster" {
				set.Lookup(name).NoOptDefVal = "true"
			}
			f.hide(name)
		}
	}
	for _, name := range []string{"git-user", "git-email", "git-verify-signatures-mode"} {
		f.translate(name, nil)
	}
	f.translate("log-format", map[string]string{"fmt": "logfmt"})
}

// ignoredFlags are the flags that are accepted and ignored, with the reason.
var ignoredFlags = []struct{ names, why string }{
	{
		"memcached-hostname memcached-service memcached-port memcached-timeout registry-cache-expiry",
		"weir needs no memcached, so that can be removed",
	},
	{"kubernetes-kubectl k8s-verbosity k8s-in-cluster", "weir talks to the API server itself, with no kubectl"},
	{"connect token rpc-timeout", "Weave Cloud is gone"},
	{"registry-burst", "--registry-rps is the only limit"},
	{"registry-trace registry-require", "weir status gives the cause of any trouble with a registry"},
}

func (f *Flags) hide(names ...string) {
	for _, name := range names {
		f.set.Lookup(name).Hidden = true
	}
}

// alias gives a flag another name, if the command has it.
func (f *Flags) alias(name, of string) {
	if target := f.set.Lookup(of); target != nil {
		f.set.AddFlag(&pflag.Flag{
			Name: name, Value: aliased{target.Value, f.set, of}, NoOptDefVal: target.NoOptDefVal, Hidden: true,
		})
	}
}

// aliased is the value of an alias. It sets the flag that it stands for, which then counts as given.
type aliased struct {
	pflag.Value
	set *pflag.FlagSet
	of  string
}

func (a aliased) Set(value string) error { return a.set.Set(a.of, value) }

// translated is a flag's value that also takes Flux's words. It ignores an empty value, which Flux's Helm chart passes.
type translated struct {
	pflag.Value
	words map[string]string
}

func (t translated) Set(value string) error {
	if value == "" {
		return nil
	}
	return t.Value.Set(cmp.Or(t.words[value], value))
}

func (f *Flags) translate(name string, words map[string]string) {
	flag := f.set.Lookup(name)
	flag.Value = translated{flag.Value, words}
}

// defaults are Flux v1's, where weir's differ.
var defaults = map[string]string{
	"git-poll-interval": "5m", "git-timeout": "20s", "git-user": "Weave Flux", "git-email": "support@weave.works",
	"registry-exclude-image":  "k8s.gcr.io/*",
	"registry-use-labels":     "index.docker.io/weaveworks/*,index.docker.io/fluxcd/*",
	"registry-ecr-exclude-id": "602401143452,918309763551",
}

func (f *Flags) value(name string) string {
	if flag := f.set.Lookup(name); flag != nil {
		return flag.Value.String()
	}
	return ""
}

// assign sets a flag that the command may not have.
func (f *Flags) assign(name, value string) error {
	if flag := f.set.Lookup(name); flag != nil {
		return flag.Value.Set(value)
	}
	return nil
}

// Settle works out what the flags mean together, once they have been parsed.
func (f *Flags) Settle() (err error) {
	if f.SyncTimeout <= 0 {
		return errors.New("--sync-timeout must be positive")
	}
	if f.dryGC {
		err = f.assign("prune", "false")
	}
	if f.verify && !f.set.Changed("git-verify-signatures-mode") {
		err = errors.Join(err, f.assign("git-verify-signatures-mode", "all"))
	}
	if f.pollInterval > 0 && !f.set.Changed("automation-interval") {
		err = errors.Join(err, f.assign("automation-interval", f.pollInterval.String()))
	}
	if f.Mode {
		err = errors.Join(err, f.takeDefaults())
	}
	return errors.Join(err, f.settleState())
}

func (f *Flags) takeDefaults() (err error) {
	for name, value := range defaults {
		if !f.set.Changed(name) {
			err = errors.Join(err, f.assign(name, value))
		}
	}
	if f.value("git-url") != "" &&
		f.value("git-branch")+f.value("git-tag")+f.value("git-commit")+f.value("git-semver") == "" {
		err = errors.Join(err, f.assign("git-branch", "master"))
	}
	// Flux v1 scanned every minute, and released at once, whatever this interval was.
	if interval, _ := time.ParseDuration(f.value("automation-interval")); interval > time.Minute {
		err = errors.Join(err, f.assign("automation-interval", "1m"))
	}
	return err
}

func (f *Flags) settleState() error {
	if f.label != "" {
		f.SyncTag, f.NotesRef = f.label, f.label
	}
	if f.Mode {
		f.NotesRef = cmp.Or(f.NotesRef, "flux")
	}
	if f.SyncState == "" && (f.Mode || f.SyncTag != "") {
		f.SyncState = "git"
	}
	f.SyncTag = cmp.Or(f.SyncTag, "flux-sync")
	if f.SyncState == "git" && f.value("git-readonly") == "true" {
		f.SyncState = "secret"
	}
	if !slices.Contains([]string{"", "git", "secret"}, f.SyncState) {
		return fmt.Errorf("--sync-state must be git or secret, not %q", f.SyncState)
	}
	return nil
}

// Notices returns a line about the flags that were given and do nothing. It never quotes a value, which may be a token.
func (f *Flags) Notices() (notices []string) {
	for _, group := range ignoredFlags {
		given := slices.DeleteFunc(strings.Fields(group.names), func(name string) bool { return !f.set.Changed(name) })
		if len(given) > 0 {
			notices = append(notices, "ignoring --"+strings.Join(given, ", --")+": "+group.why)
		}
	}
	return notices
}

// KeepsKey reports whether a deploy key is wanted.
func (f *Flags) KeepsKey() bool { return f.Mode || f.NamesSecret() }

// NamesSecret reports whether the user has said where that key is kept.
func (f *Flags) NamesSecret() bool { return f.set.Changed("k8s-secret-name") }

// Spelling returns how policies are written. In v1 mode new ones get Flux's prefix, so that Flux can still read them.
func (f *Flags) Spelling() workload.Spelling {
	spelling := Spelling
	if f.Mode {
		spelling.NewKeys = prefix
	}
	return spelling
}

var ecrHost = regexp.MustCompile(`^(\d{12})\.dkr\.ecr\.([a-z0-9-]+)\.`)

// RefusesHost gives the reason that the flags for ECR leave a registry out, if there is one.
func (f *Flags) RefusesHost(host string) string {
	match := ecrHost.FindStringSubmatch(host)
	switch {
	case match == nil:
	case len(f.ecrRegions) > 0 && !slices.Contains(f.ecrRegions, match[2]):
		return "its region is not in --registry-ecr-region"
	case len(f.ecrAccounts) > 0 && !slices.Contains(f.ecrAccounts, match[1]):
		return "its account is not in --registry-ecr-include-id"
	case slices.Contains(f.ecrExcluded, match[1]):
		return "its account is in --registry-ecr-exclude-id"
	}
	return ""
}
