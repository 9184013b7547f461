package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/cluster/kube"
	"github.com/weir-gitops/weir/internal/controller/app"
	"github.com/weir-gitops/weir/internal/install"
	"github.com/weir-gitops/weir/internal/object"
	"github.com/weir-gitops/weir/internal/server/access"
)

var (
	// fileFlags name a file on this machine, which goes in the install's Secret.
	fileFlags = []string{
		"git-key-file", "git-known-hosts", "git-token-file", "git-allowed-signers", "docker-config",
		"helm-repositories", "helm-git-key-file",
		"webhook-secret-file", "notify-slack-file", "notify-json-file", "commit-status-token-file", "health-rules",
	}
	// localFlags are for the command itself, and fixedFlags are the manifests' to set.
	localFlags = []string{"kubeconfig", "context", "name", "state-namespace"}
	fixedFlags = []string{
		"listen", "listen-metrics", "webhook-listen", "cache-dir", "storage-addr", "receiver-listen", "events-listen",
		"listen-tls", "flux-v1", "kube-config", "version",
	}
	// shownFlags are those of weir run that the help of weir install repeats.
	shownFlags = []string{
		"git-url", "git-branch", "git-path", "git-key-file", "git-known-hosts", "git-token-file", "prune", "helm",
		"flux-v2", "name", "kubeconfig", "context",
	}
)

// installFlags take all of weir run's, and pass them on.
type installFlags struct {
	run                runFlags
	options            install.Options
	ageKey             string
	apply, yes, dryRun bool
	given              []givenFlag
}

type givenFlag struct{ name, value string }

// recorded notes each value as it was typed.
type recorded struct {
	pflag.Value
	note func(string)
}

func (r recorded) Set(text string) error {
	r.note(text)
	return r.Value.Set(text)
}

func installCommand(ui *ui) *cobra.Command {
	f := &installFlags{}
	command := &cobra.Command{
		Use:   "install --git-url URL --image IMAGE",
		Short: "Print or apply the manifests that run the daemon in a cluster", Args: takes(cobra.NoArgs),
		Long: `Print the manifests that run the daemon in a cluster, or with --apply, apply them.
It takes every flag of weir run, and puts the files that they name in a Secret. For an SSH URL with
no key it makes one, and with no known hosts it asks the server for its own. --apply keeps both from an earlier install.
With --flux-v2 it needs no --git-url, and runs in namespace flux-system. If Flux runs there, --apply first lists all that
would differ, and then takes over with nothing recreated. weir uninstall hands back.`,
		Example: "  weir install --apply --image registry.example.com/weir:1 --git-url git@git.example.com:ops/fleet.git " +
			"--git-path clusters/prod --prune\n" +
			"  weir install --flux-v2 --dry-run\n  weir install --flux-v2 --apply --image registry.example.com/weir:1",
		RunE: func(command *cobra.Command, _ []string) error { return f.install(ui, command) },
	}
	f.run.bindAll(command)
	flags := command.Flags()
	flags.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = !slices.Contains(shownFlags, flag.Name)
		if !slices.Contains(localFlags, flag.Name) {
			flag.DefValue = strings.TrimPrefix(flag.DefValue, "[]") // the help no longer knows it for an empty list
			flag.Value = recorded{flag.Value, func(text string) { f.given = append(f.given, givenFlag{flag.Name, text}) }}
		}
	})
	f.run.cluster.stateNamespace = object.InstallNamespace
	flags.VarP(&f.run.cluster.stateNamespace, "namespace", "n",
		"namespace to run in; with --flux-v2, "+fluxNamespace+" unless this is given")
	flags.StringVar(&f.options.Image, "image", "", "weir's `image`, which you build from the Dockerfile and push")
	flags.StringSliceVar(&f.options.PullSecrets, "image-pull-secret", nil,
		"`name` of a Secret in the namespace with which to pull that image")
	flags.StringVar(&f.options.TLSSecret, "tls-secret", "",
		"`name` of a TLS Secret in the namespace, with which to serve the API on port 3443; it may be renewed at any time")
	flags.BoolVar(&f.options.Namespaced, "namespaced", false,
		"confine it by RBAC to its namespace, and any of --k8s-allow-namespace")
	flags.UintVar(&f.options.Replicas, "replicas", 1, "run `N` pods, of which one leads")
	flags.StringVar(&f.ageKey, install.AgeKeyFile, "", "`file` with the age key for --sops")
	flags.BoolVar(&f.apply, "apply", false, "apply the manifests, and do not print them")
	flags.BoolVar(&f.dryRun, "dry-run", false, "with --flux-v2, only list what would differ from the Flux that runs")
	flags.BoolVarP(&f.yes, "yes", "y", false,
		"do not ask before taking over from Flux, or if an earlier install has another repo, or flags that this one lacks")
	return command
}

func (f *installFlags) install(ui *ui, command *cobra.Command) error {
	if f.run.fluxV2.on {
		return f.installFlux(ui, command)
	}
	remote, err := f.resolve(command)
	if err != nil {
		return misuse(command, err)
	}
	if f.apply {
		return f.applySource(ui, command, remote)
	}

	advice, err := f.prepareSSH(command.Context(), remote, nil)
	if err != nil {
		return err
	}
	if f.options.Namespaced && f.options.Helm {
		advice = append(advice, "The manifests leave out the CRD of HelmRelease. "+
			"If the cluster lacks it, use --apply, or apply internal/helm/crd.yaml from weir's source.")
	}
	return f.printManifests(ui, advice...)
}

// printManifests follows them with advice on standard error.
func (f *installFlags) printManifests(ui *ui, advice ...string) error {
	text, err := f.options.Manifests()
	if err != nil {
		return err
	}
	ui.out.write(string(text))
	if len(f.options.Files) > 0 {
		advice = append(advice, "The manifests have a Secret with your credentials. Do not commit it as it is.")
	}
	ui.err.paragraphs(advice)
	return nil
}

// applySource installs the daemon of one source, in place of any earlier install.
func (f *installFlags) applySource(ui *ui, command *cobra.Command, remote git.Remote) error {
	ctx := command.Context()
	client, err := connect(f.run.cluster.Config)
	if err != nil {
		return err
	}
	earlier, err := install.Installed(ctx, client, f.options.Owner)
	if err != nil {
		return err
	}
	advice, err := f.prepareSSH(ctx, remote, earlier.Files)
	if err != nil {
		return err
	}
	if err := f.confirmLosses(command, ui, earlier); err != nil {
		return err
	}
	if err := install.Apply(ctx, client, f.options, earlier, ui.out.change); err != nil {
		return err
	}
	ui.err.paragraphs(append(advice, f.afterApply(ctx, client)...))
	return nil
}

// paragraphs writes each text after an empty line.
func (s *screen) paragraphs(texts []string) {
	for _, text := range texts {
		s.line(plain, "\n%s", text)
	}
}

// confirmLosses asks before an install replaces one that has another repo or more flags. A flag that the user sets
// back to its default, such as --replicas=1, is not lost.
func (f *installFlags) confirmLosses(command *cobra.Command, ui *ui, earlier install.Earlier) error {
	dropped := slices.DeleteFunc(earlier.Dropped(f.options), func(flag string) bool {
		return command.Flags().Changed(strings.TrimPrefix(flag, "--"))
	})
	moved := earlier.URL != "" && !slices.Contains(f.options.Args, "--git-url="+earlier.URL)
	if f.yes || len(dropped) == 0 && !moved {
		return nil
	}
	if len(dropped) > 0 {
		ui.out.line(bold, "The install that is there has flags that this one lacks: %s", strings.Join(dropped, " "))
	}
	if moved {
		ui.out.line(bold,
			"The install that is there has another --git-url. To follow a second repo, give this one a --name.")
	}
	return ui.confirm(command.Context(), "Replace it?")
}

// afterApply gives the next step, and warns of a control left by an earlier install or an unfinished uninstall.
func (f *installFlags) afterApply(ctx context.Context, client *kube.Client) (advice []string) {
	selection := fmt.Sprintf(" --name %s --state-namespace %s", f.options.Owner.Name, f.options.Owner.Namespace)
	controls := app.NewControls(client, f.options.Owner, nil)
	_ = controls.Refresh(ctx) // the daemon reports it if they cannot be read
	for _, problem := range app.ControlProblems(controls.Known(), "") {
		advice = append(advice, "! "+problem.Message+"\n  "+problem.Hint+selection)
	}
	return append(advice, "Then see how it is doing:\n  weir status"+selection)
}

// resolve checks the flags and fills in the options, so that a mistake is found here and does not stop the pod.
func (f *installFlags) resolve(command *cobra.Command) (remote git.Remote, err error) {
	if !command.Flags().Changed("git-url") {
		return remote, errors.New("--git-url is needed, or --flux-v2")
	}
	if f.dryRun {
		return remote, errors.New("--dry-run needs --flux-v2; without --apply, the manifests are only printed")
	}
	if err := f.run.resolve(command); err != nil {
		return remote, err
	}
	location, errLocation := f.run.input.location(nil)
	_, errVars := f.run.input.variables()
	config, errConfig := f.run.policy.config()
	if err := cmp.Or(errLocation, errVars, errConfig); err != nil {
		return remote, err
	}
	remote = *location.Remote
	f.options.Owner = f.owner()
	f.options.Allowed = config.Namespaces
	f.options.Webhooks = f.run.hooks.secretFile != ""
	f.options.Helm = f.run.helm.on
	if err := cmp.Or(f.checkOptions(command.Flags()), f.checkRemote(command.Flags(), remote)); err != nil {
		return remote, err
	}
	return remote, f.buildArgs()
}

func (f *installFlags) owner() object.Owner {
	return object.Owner{Namespace: string(f.run.cluster.stateNamespace), Name: string(f.run.cluster.name)}
}

func (f *installFlags) checkRemote(flags *pflag.FlagSet, remote git.Remote) error {
	switch host, _ := remote.Site(); {
	case host == "":
		return errors.New("--git-url must be one that a pod can reach, and not a path on this machine")
	case remote.HasPassword(), remote.HasWebUser() && !flags.Changed("git-token-file"):
		return errors.New("a password or token in --git-url would show in the Deployment; give it with --git-token-file")
	}
	return nil
}

func (f *installFlags) checkOptions(flags *pflag.FlagSet) error {
	o := f.options
	_, errImage := image.Parse(o.Image)
	switch {
	case o.Image == "":
		return errors.New("--image is needed, since no image of weir is published; the README says how to build one")
	case errImage != nil:
		return fmt.Errorf("--image: %w", errImage)
	case f.ageKey != "" && !f.run.input.sops:
		return errors.New("--sops-age-key-file needs --sops")
	case o.Namespaced && o.TLSSecret != "":
		return errors.New("--tls-secret cannot be used with --namespaced, " +
			"which may not review tokens and so has only local callers")
	case o.Namespaced && f.run.auth.value == string(access.Token):
		return errors.New("--api-auth=token would let nobody in, since a namespaced install may not review tokens")
	case o.Replicas == 0:
		return errors.New("--replicas must be at least 1")
	case object.CheckName(o.Name()) != nil:
		return errors.New("--name is too long to name a Service")
	case o.Namespaced && !flags.Changed("namespace") && !flags.Changed("state-namespace"):
		return errors.New("--namespaced needs the team's namespace, given with -n")
	}
	return nil
}
