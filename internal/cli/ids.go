package cli

import (
	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/object"
)

// idFlags are for a command whose arguments are the IDs of objects.
type idFlags struct{ namespace name }

func (f *idFlags) bind(command *cobra.Command, complete cobra.CompletionFunc) {
	command.Flags().VarP(&f.namespace, "namespace", "n", "namespace of each ID that has none")
	command.ValidArgsFunction = complete
}

func (f *idFlags) patterns(texts []string) ([]object.Pattern, error) {
	patterns, err := object.ParsePatterns(texts)
	for i := 0; err == nil && i < len(patterns); i++ {
		patterns[i], err = patterns[i].Within(string(f.namespace))
	}
	return patterns, err
}

// texts is patterns, for a request that has them as text.
func (f *idFlags) texts(given []string) (texts []string, err error) {
	patterns, err := f.patterns(given)
	for _, pattern := range patterns {
		texts = append(texts, pattern.String())
	}
	return texts, err
}
