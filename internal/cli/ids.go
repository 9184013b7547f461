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
	if err != nil {
		return nil, err
	}
	for i, pattern := range patterns {
		patterns[i], err = pattern.Within(string(f.namespace))
		if err != nil {
			return nil, err
		}
	}
	return patterns, nil
}

// texts is patterns, for a request that has them as text.
func (f *idFlags) texts(given []string) (texts []string, err error) {
	patterns, err := f.patterns(given)
	for _, pattern := range patterns {
		texts = append(texts, pattern.String())
	}
	return texts, err
}
