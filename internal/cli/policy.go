package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/images/workload"
	"github.com/weir-gitops/weir/internal/pace"
)

// switches are the policies that each have a command of their own, and a flag of weir policy.
// Each is followed by its opposite.
var switches = []struct{ name, policy, value, usage string }{
	{"automate", workload.Automated, "true", "Have new images committed as they appear"},
	{"deautomate", workload.Automated, "", "Stop committing new images"},
	{"lock", workload.Locked, "true", "Keep the images as they are: no automation, and no release unless forced"},
	{"unlock", workload.Locked, "", "End a lock"},
}

func (f *requestFlags) setSwitch(command *cobra.Command, policy, value string) {
	f.Policy[policy] = value
	if policy != workload.Locked {
		return
	}
	f.Policy[workload.LockedUser], f.Policy[workload.LockedMsg] = "", ""
	if value != "" {
		f.Policy[workload.LockedUser] = f.user(command)
		// The message is the lock's reason, and not the commit's subject.
		f.Policy[workload.LockedMsg] = f.Message
		f.Message = ""
	}
}

func switchCommands(ui *ui) (commands []*cobra.Command) {
	for _, s := range switches {
		var f requestFlags
		command := &cobra.Command{
			Use: s.name + " ID...", Short: s.usage,
			RunE: func(command *cobra.Command, _ []string) error {
				f.Policy = map[string]string{}
				f.setSwitch(command, s.policy, s.value)
				return f.send(ui, command)
			},
		}
		usage := "the commit's `subject`"
		if s.name == "lock" {
			usage = "the `reason`, for whoever finds it"
		}
		f.bind(ui, command, usage)
		commands = append(commands, command)
	}
	return commands
}

type policyChangeFlags struct {
	requestFlags
	tags           []string
	tagAll, minAge string
	forget         bool
}

func policyCommand(ui *ui) *cobra.Command {
	var f policyChangeFlags
	command := &cobra.Command{
		Use: "policy ID...", Short: "Change which images a workload takes",
		Long: `Commit a change to the annotations that say which images a workload takes.
A filter is semver:RANGE, natural:GLOB, glob:GLOB or regexp:PATTERN. To see the policies: weir workloads`,
		Example: "  weir policy shop:deployment/web --automate --tag 'web=semver:~1.4' --min-age 24h",
		RunE: func(command *cobra.Command, _ []string) error {
			if err := f.gather(command); err != nil {
				return misuse(command, err)
			}
			return f.send(ui, command)
		},
	}
	flags := command.Flags()
	flags.StringArrayVar(&f.tags, "tag", nil, "`CONTAINER=FILTER`, or CONTAINER=* for none; repeatable")
	flags.StringVar(&f.tagAll, "tag-all", "", "the `FILTER` of each container that --tag does not name")
	flags.StringVar(&f.minAge, "min-age", "", "take an image only once it is this `old`, such as 24h; 0 for at once")
	flags.BoolVar(&f.forget, "forget-rollbacks", false, "let automation take the images that were rolled back")
	for _, s := range switches {
		flags.Bool(s.name, false, "as weir "+s.name)
	}
	f.bind(ui, command, "the commit's `subject`, or with --lock, the reason")
	return command
}

func (f *policyChangeFlags) gather(command *cobra.Command) error {
	f.Policy = map[string]string{}
	for i, s := range switches {
		on, _ := command.Flags().GetBool(s.name) // the flag exists
		if !on {
			continue
		}
		if _, taken := f.Policy[s.policy]; taken {
			return fmt.Errorf("--%s contradicts --%s", s.name, switches[i-1].name)
		}
		f.setSwitch(command, s.policy, s.value)
	}
	for _, tag := range f.tags {
		container, filter, found := strings.Cut(tag, "=")
		if !found || container == "" || filter == "" || strings.Contains(container, ":") {
			return fmt.Errorf("--tag %q is not CONTAINER=FILTER, such as web=semver:~1.4", tag)
		}
		f.Policy[workload.Tag+container] = filter
	}
	if f.tagAll != "" {
		f.Policy[workload.Tag+"*"] = f.tagAll
	}
	if age, err := pace.ParseDuration(f.minAge); err == nil && age == 0 {
		f.Policy[workload.MinAge] = ""
	} else if f.minAge != "" {
		f.Policy[workload.MinAge] = f.minAge
	}
	if f.forget {
		f.Policy[workload.RolledBack+"*"] = ""
	}
	if len(f.Policy) == 0 {
		return errors.New("give a change, such as --tag or --automate; to see the policies, use weir workloads")
	}
	return nil
}
