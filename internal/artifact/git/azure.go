package git

import "strings"

// TakesOnlyRSA reports whether the repo is on Azure DevOps, which accepts no other type of SSH key.
func (r Remote) TakesOnlyRSA() bool {
	host, _ := r.Site()
	host = strings.ToLower(host)
	return host == "ssh.dev.azure.com" || strings.HasSuffix(host, ".visualstudio.com")
}
