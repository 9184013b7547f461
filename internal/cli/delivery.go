package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/artifact/git"
	"github.com/weir-gitops/weir/internal/controller"
	"github.com/weir-gitops/weir/internal/delivery"
)

// deliveryFlags say what a new commit waits for, and which tag it gets once it has been healthy.
type deliveryFlags struct {
	approval    choice
	allow, deny windowsFlag
	tag         string
	tagAfter    period
}

// windowsFlag may be given more than once.
type windowsFlag []delivery.Window

func (w *windowsFlag) String() string { return "" }
func (w *windowsFlag) Type() string   { return "window" }

func (w *windowsFlag) Set(text string) error {
	more, err := delivery.ParseWindows(text)
	*w = append(*w, more...)
	return err
}

func (f *deliveryFlags) bind(command *cobra.Command) {
	flags := command.Flags()
	f.approval = newChoice("auto", "manual")
	f.tagAfter = period{controller.DefaultSoak}
	f.approval.bind(command, "approval", "", "whether a commit that changes something waits for weir approve")
	flags.Var(&f.allow, "allow-window",
		"apply new commits only in this `window`, such as '0 9 * * mon-thu for 8h in Europe/Berlin'; repeatable")
	flags.Var(&f.deny, "deny-window",
		"apply no new commit in this `window`, such as '0 17 * * fri for 63h in Europe/Berlin'; repeatable")
	flags.StringVar(&f.tag, "promote-tag", "",
		"move this git `tag` to each commit that has been healthy, for the next stage to follow")
	flags.Var(&f.tagAfter, "promote-tag-after", "how long a commit must be healthy for that")
}

func (f *deliveryFlags) check(command *cobra.Command, followed git.Ref, readOnly bool) error {
	switch {
	case f.tag == "" && command.Flags().Changed("promote-tag-after"):
		return errors.New("--promote-tag-after needs --promote-tag")
	case f.tag != "" && readOnly:
		return errors.New("--promote-tag cannot be used with --git-readonly")
	}
	if err := f.promotion(git.Person{}).Check(followed); err != nil {
		return fmt.Errorf("--promote-tag: %w", err)
	}
	return nil
}

func (f *deliveryFlags) policy() delivery.Policy {
	policy := delivery.Policy{Manual: f.approval.value == "manual"}
	if len(f.allow)+len(f.deny) > 0 {
		policy.Windows = []delivery.Windows{{Allow: f.allow, Deny: f.deny}}
	}
	return policy
}

func (f *deliveryFlags) promotion(committer git.Person) controller.TagPromotion {
	return controller.TagPromotion{Tag: f.tag, After: f.tagAfter.Duration, Committer: committer}
}
