package sops

import (
	"context"
	"errors"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/hcvault"
	"github.com/getsops/sops/v3/keyservice"
)

// azureVaultsVariable lists, with commas between them, the URLs of key vaults that are outside Azure's own domains.
const azureVaultsVariable = "WEIR_AZURE_KEY_VAULTS"

// decryptionOrder is the sops program's: age and PGP, which need no network, come before any key service.
func decryptionOrder() []string {
	if order := os.Getenv("SOPS_DECRYPTION_ORDER"); order != "" {
		return strings.Split(order, ",")
	}
	return sops.DefaultDecryptionOrder
}

// guardedKeys refuses a key whose address would take credentials to a host that only the file names.
// A file proves nothing until it has been decrypted, and may come from anyone's pull request.
type guardedKeys struct{ keyservice.Server }

func (g guardedKeys) Decrypt(ctx context.Context, request *keyservice.DecryptRequest) (*keyservice.DecryptResponse, error) {
	if err := checkKey(request.GetKey()); err != nil {
		return nil, err
	}
	return g.Server.Decrypt(ctx, request)
}

// checkKey passes Google's and Huawei's keys, since nothing in those chooses a host.
func checkKey(key *keyservice.Key) error {
	switch {
	case key.GetVaultKey() != nil:
		return checkVault(key.GetVaultKey())
	case key.GetAzureKeyvaultKey() != nil:
		return checkAzureVault(key.GetAzureKeyvaultKey().GetVaultUrl())
	case key.GetKmsKey() != nil:
		return checkARN(key.GetKmsKey().GetArn())
	}
	return nil
}

func checkVault(key *keyservice.VaultKey) error {
	if slices.Contains(strings.Split(key.GetEnginePath()+"/"+key.GetKeyName(), "/"), "..") {
		return errors.New("its path leads out of the transit engine")
	}
	// The library enforces the allowlist, and sends every request to the agent if there is one.
	enforced := os.Getenv(hcvault.SopsHCVaultAllowlist) != "" || os.Getenv("VAULT_AGENT_ADDR") != ""
	if enforced || sameAddress(key.GetVaultAddress(), os.Getenv("VAULT_ADDR")) {
		return nil
	}
	return errors.New("this Vault is not asked, since neither VAULT_ADDR nor " + hcvault.SopsHCVaultAllowlist + " names it")
}

// azureVaultHost matches the vaults and managed HSMs of Azure's global, Chinese and US government clouds.
var azureVaultHost = regexp.MustCompile(`(?i)^[-a-z0-9.]+\.(?:vault|managedhsm)\.(?:azure\.net|azure\.cn|usgovcloudapi\.net)$`)

func checkAzureVault(address string) error {
	parsed, err := url.Parse(address)
	if err == nil && parsed.Scheme == "https" && azureVaultHost.MatchString(parsed.Hostname()) {
		return nil
	}
	for named := range strings.SplitSeq(os.Getenv(azureVaultsVariable), ",") {
		if sameAddress(address, named) {
			return nil
		}
	}
	return errors.New("this key vault is not asked, since it is outside Azure and " + azureVaultsVariable +
		" does not name it")
}

// kmsARN is stricter than the library's pattern, since the region becomes part of the host's name.
var kmsARN = regexp.MustCompile(`^arn:aws[\w-]*:kms:[a-z]+(?:-[a-z]+)+-\d+:\d+:(?:key|alias)/[\w/-]+$`)

func checkARN(arn string) error {
	if !kmsARN.MatchString(arn) {
		return errors.New("it is not the ARN of a key in an AWS region")
	}
	return nil
}

// sameAddress ignores case and a slash at the end.
func sameAddress(address, named string) bool {
	named = strings.TrimRight(strings.TrimSpace(named), "/")
	return named != "" && strings.EqualFold(strings.TrimRight(address, "/"), named)
}
