package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/weir-gitops/weir/internal/artifact/git"
)

// trustFlags say how the daemon signs, and whose signatures it takes.
type trustFlags struct {
	git.Trust
	mode    choice
	imports []string
}

func (f *trustFlags) bind(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.SigningKey, "git-signing-key", "", "sign with this GPG `key`, or with the SSH key in this file")
	flags.StringSliceVar(&f.imports, "git-gpg-key-import", nil,
		"`file` or directory of GPG keys to add to the keyring; repeatable")
	f.mode = newChoice(git.VerifyNone, git.VerifyAll, git.VerifyFirstParent)
	f.mode.bind(command, "git-verify-signatures-mode", "", "which commits need a good signature")
	flags.StringVar(&f.AllowedSigners, "git-allowed-signers", "", "`file` of the SSH keys whose signatures count")
	flags.StringVar(&f.From, "git-trust-commit", "",
		"take this `commit` and its history as they are, and verify only what follows")
}

func (f *trustFlags) config() (trust git.Trust, err error) {
	const fullID = 40
	trust = f.Trust
	trust.Mode = git.VerifyMode(f.mode.value)
	switch {
	case !trust.Verifies() && trust.AllowedSigners+trust.From != "":
		return trust, errors.New("--git-allowed-signers and --git-trust-commit need --git-verify-signatures-mode")
	case trust.From != "" && (!git.IsCommitID(trust.From) || len(trust.From) < fullID):
		return trust, errors.New("--git-trust-commit needs a commit's whole ID, since a short one can be forged")
	case trust.AllowedSigners != "":
		if _, err := os.Stat(trust.AllowedSigners); err != nil {
			return trust, fmt.Errorf("--git-allowed-signers: %w", err)
		}
		trust.AllowedSigners, err = filepath.Abs(trust.AllowedSigners)
	}
	return trust, err
}
