package cli

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/engine"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1"
	"github.com/weir-gitops/weir/internal/frontend/fluxv1/fluxd"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/expression"
	"github.com/weir-gitops/weir/internal/helm"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/render"
	"github.com/weir-gitops/weir/internal/render/sops"
)

// clusterFlags find a cluster, and a source's state in it.
type clusterFlags struct {
	kube.Config
	name, stateNamespace name
}

func (f *clusterFlags) bind(command *cobra.Command, nameUsage string) {
	flags := command.Flags()
	flags.StringVar(&f.Kubeconfig, "kubeconfig", "",
		"kubeconfig `file` (default $KUBECONFIG, ~/.kube/config, or the pod's account)")
	flags.StringVar(&f.Context, "context", "", "kubeconfig `context`")
	_ = command.RegisterFlagCompletionFunc("context", f.completeContexts) // The flag exists.
	flags.Var(&f.stateNamespace, "state-namespace",
		"namespace of the ledger and of --vars-from (default: the pod's, else the context's)")
	if nameUsage != "" {
		flags.Var(&f.name, "name", nameUsage)
	}
}

// connect takes a copy, so that the flags stay as the user gave them: daemonFlags.selectsCluster depends on that.
func connect(config kube.Config) (*kube.Client, error) {
	config.UserAgent = userAgent()
	return kube.Connect(config)
}

// owner is the source that the flags name in the client's cluster.
func (f *clusterFlags) owner(client *kube.Client) object.Owner {
	return object.Owner{Namespace: cmp.Or(string(f.stateNamespace), client.HomeNamespace()), Name: string(f.name)}
}

// connectSpec gives a spec its cluster and its owner.
func (f *clusterFlags) connectSpec(s *app.Spec) error {
	client, err := connect(f.Config)
	if err != nil {
		return err
	}
	s.Client, s.State, s.Owner = client, client, f.owner(client)
	s.Releases = helm.Holds{Client: client, Namespaces: s.Namespaces}
	return nil
}

// inputFlags say where manifests are, and how to render them.
type inputFlags struct {
	app.Input
	url              string
	timeout          period
	vars, varsFrom   []string
	defaultNamespace name
	sops             bool
}

func (f *inputFlags) bind(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.url, "git-url", "", "`URL` or path of the repo")
	flags.StringVar(&f.Ref.Branch, "git-branch", "", "`branch` to follow (default: the remote's HEAD)")
	flags.StringVar(&f.Ref.Tag, "git-tag", "", "`tag` to follow")
	flags.StringVar(&f.Ref.Commit, "git-commit", "", "`commit` to stay at")
	flags.StringVar(&f.Ref.Semver, "git-semver", "", "follow the highest tag in a `range`, such as 1.x")
	flags.StringSliceVar(&f.Paths, "git-path", nil, "`path` in the repo; repeatable (default: all of it)")
	f.timeout.Duration = time.Minute
	flags.Var(&f.timeout, "git-timeout", "limit on each git operation")
	flags.StringVar(&f.Auth.KeyFile, "git-key-file", "", "`file` with an SSH private key")
	flags.StringVar(&f.Auth.KnownHosts, "git-known-hosts", "", "`file` with the SSH host keys to trust")
	flags.StringVar(&f.Auth.TokenFile, "git-token-file", "", "`file` with a token or password for HTTP")
	flags.StringVar(&f.CacheDir, "cache-dir", "",
		"`directory` that keeps git mirrors and image metadata between runs (default: a temporary one)")
	flags.StringArrayVar(&f.vars, "var", nil,
		"`KEY=VALUE` for objects annotated "+object.SubstituteAnnotation+"; repeatable")
	flags.StringArrayVar(&f.varsFrom, "vars-from", nil, "variables from `configmap/NAME` or secret/NAME; repeatable")
	flags.BoolVar(&f.sops, "sops", false, "decrypt the files that SOPS has encrypted, with keys found as sops finds them")
	flags.Var(&f.defaultNamespace, "k8s-default-namespace",
		"namespace for objects that give none (default: the context's, else default)")
}

func (f *inputFlags) location(args []string) (app.Input, error) {
	l := f.Input
	l.Timeout, l.Paths = f.timeout.Duration, slices.Clone(l.Paths)
	if f.sops {
		l.Reading.Decrypt = sops.Decrypt
	}
	refs := 0
	for _, ref := range []string{l.Ref.Branch, l.Ref.Tag, l.Ref.Commit, l.Ref.Semver} {
		if ref != "" {
			refs++
		}
	}
	switch {
	case refs > 1:
		return l, errors.New("give only one of --git-branch, --git-tag, --git-commit and --git-semver")
	case f.url == "" && refs+len(l.Paths) > 0:
		return l, errors.New("--git-path, and the flags that choose a ref, need --git-url; give paths on disk as arguments")
	}
	l.Paths = append(l.Paths, args...)
	if len(l.Paths) == 0 {
		l.Paths = []string{"."}
	}
	for _, p := range l.Paths {
		if p == "" {
			return l, errors.New(`a path is empty; write "." for the whole`)
		}
		if p == "-" && f.url == "" {
			return l, errors.New("weir reads files and directories, not standard input")
		}
	}
	if f.url == "" {
		return l, nil
	}
	for i, p := range l.Paths {
		l.Paths[i] = path.Clean(strings.TrimLeft(p, "/"))
		if git.Escapes(l.Paths[i]) {
			return l, fmt.Errorf("the path %q is outside the repo", p)
		}
	}
	remote, err := git.ParseRemote(f.url)
	l.Remote = &remote
	return l, cmp.Or(err, l.Ref.Check())
}

func (f *inputFlags) variables() (app.Vars, error) {
	vars := app.Vars{Values: map[string]string{}}
	for _, text := range f.vars {
		key, value, ok := strings.Cut(text, "=")
		if !ok || !render.IsVarName(key) {
			return vars, errors.New("--var must be KEY=VALUE, with a key of letters, digits, _, . and -")
		}
		vars.Values[key] = value
	}
	for _, text := range f.varsFrom {
		from, err := app.ParseVarSource(text)
		if err != nil {
			return vars, fmt.Errorf("--vars-from: %w", err)
		}
		vars.From = append(vars.From, from)
	}
	return vars, nil
}

// policyFlags say what may be done to the cluster.
type policyFlags struct {
	engine.Config
	drift          choice
	manualManagers []string
	rulesFile      string
	// rules are those of that file, once config has read it.
	rules expression.HealthRules
}

func (f *policyFlags) bind(command *cobra.Command) {
	flags := command.Flags()
	flags.BoolVar(&f.Prune, "prune", false, "delete what this source applied and git no longer has")
	flags.IntVar(&f.PruneLimit, "prune-limit", 30, "hold the deletions if more than `N` objects would go at once")
	flags.BoolVar(&f.Adopt, "adopt", false, "take over objects that another source or tool owns")
	flags.StringSliceVar(&f.Namespaces, "k8s-allow-namespace", nil, "read and write only this `namespace`; repeatable")
	flags.StringSliceVar(&f.manualManagers, "drift-manager", nil,
		"`pattern` for more field managers whose additions count as made by hand; repeatable")
	f.drift = newChoice(engine.Repair, engine.Strict, engine.Report)
	f.drift.bind(command, "drift", "", "what to do about changes made in the cluster")
}

// bindApplying adds the flags of the commands that write.
func (f *policyFlags) bindApplying(command *cobra.Command) {
	command.Flags().StringVar(&f.rulesFile, "health-rules", "",
		"`file` with health rules for some kinds, in the form of Flux's healthCheckExprs")
	command.Flags().BoolVar(&f.Preflight, "preflight", false,
		"dry-run the changed objects first, and apply none if any fails")
}

func (f *policyFlags) config() (engine.Config, error) {
	config := f.Config
	config.Drift = engine.DriftMode(f.drift.value)
	config.ManualManagers = slices.Concat(kube.DefaultManualManagers, f.manualManagers)
	config.Namespaces = slices.Compact(slices.Sorted(slices.Values(f.Namespaces)))
	if f.rulesFile != "" {
		var err error
		f.rules, err = expression.ReadHealthRules(f.rulesFile)
		if err != nil {
			return config, fmt.Errorf("--health-rules: %w", err)
		}
		config.HealthRules = f.rules
	}
	if config.PruneLimit < 0 {
		return config, errors.New("--prune-limit cannot be negative")
	}
	for _, namespace := range config.Namespaces {
		if err := object.CheckName(namespace); err != nil {
			return config, fmt.Errorf("--k8s-allow-namespace %w", err)
		}
	}
	for _, pattern := range f.manualManagers {
		if _, err := path.Match(pattern, ""); err != nil {
			return config, fmt.Errorf("--drift-manager %q is not a pattern such as my-tool or my-*", pattern)
		}
	}
	return config, nil
}

// sourceFlags describe a whole source.
type sourceFlags struct {
	cluster clusterFlags
	input   inputFlags
	policy  policyFlags
	flux    fluxv1.Flags
	// neverConnect is --offline, which keeps even the variables from being read in a cluster.
	neverConnect bool
}

func (f *sourceFlags) bind(command *cobra.Command, nameUsage string) {
	command.Flags().SortFlags = false
	f.input.bind(command)
	f.cluster.bind(command, nameUsage)
	f.policy.bind(command)
	f.flux.BindSource(command.Flags())
}

// repo is as the flags spell it.
func (f *sourceFlags) repo() fluxv1.Repo {
	return fluxv1.Repo{URL: f.input.url, Branch: f.input.Ref.Branch, Paths: f.input.Paths}
}

// open makes the source, whose repo the caller must close. Offline, it connects only if variables come from the cluster.
func (f *sourceFlags) open(command *cobra.Command, args []string, offline bool) (*app.Spec, error) {
	if err := f.flux.Settle(); err != nil {
		return nil, misuse(command, err)
	}
	s, location, err := f.prepare(command, args, offline)
	if err != nil {
		return nil, err
	}
	return s, s.Open(location)
}

// prepare makes a source that has no repo yet.
func (f *sourceFlags) prepare(command *cobra.Command, args []string, offline bool) (*app.Spec, app.Input, error) {
	location, errLocation := f.input.location(args)
	vars, errVars := f.input.variables()
	config, errConfig := f.policy.config()
	errFlux := fluxd.Read(&f.flux, f.repo(), &location, &config)
	if err := cmp.Or(errLocation, errVars, errConfig, errFlux); err != nil {
		return nil, location, misuse(command, err)
	}
	if config.Prune && f.cluster.name == "" {
		return nil, location, misuse(command,
			errors.New("--prune needs --name, since only what a ledger lists is ever deleted"))
	}
	if f.flux.Mode && !offline && (f.input.url == "" || len(args) > 0) {
		return nil, location, misuse(command,
			errors.New("--flux-v1 needs --git-url and --git-path as Flux has them, since its marks are made from those"))
	}
	config.DefaultNamespace = cmp.Or(string(f.input.defaultNamespace), f.cluster.Namespace())
	s := &app.Spec{Config: config, Vars: vars}
	if offline && (f.neverConnect || len(vars.From) == 0) {
		return s, location, nil
	}
	err := f.cluster.connectSpec(s)
	if offline && f.cluster.Kubeconfig+f.cluster.Context == "" {
		err = nil // With no cluster, its variables are named as not shown.
	}
	return s, location, err
}

// pruneAdvice is the command that confirms a source's holds.
func (f *clusterFlags) pruneAdvice() string {
	text := "weir prune"
	if f.name != "" {
		text += " --name " + string(f.name)
	}
	if f.stateNamespace != "" {
		text += " --state-namespace " + string(f.stateNamespace)
	}
	if f.Context != "" {
		text += " --context " + f.Context
	}
	if f.Kubeconfig != "" {
		text += " --kubeconfig " + f.Kubeconfig
	}
	return text
}
