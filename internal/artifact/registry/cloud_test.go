package registry

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir-gitops/weir/test/testbed"
)

// inCloud puts the registry behind a password, and beside it a mock of the cloud that gives that out.
// Whatever name is dialled leads to this one loopback server.
func inCloud(t *testing.T, host string, cloud *http.ServeMux) (f *fixture, tokenFile string) {
	f = newFixture(t, "1", "2")
	f.Set(testbed.RequirePassword("registry-password"))
	cloud.Handle("/v2/", f.Gated)
	f.behind(host, httptest.NewTLSServer(cloud))
	dir := t.TempDir()
	check(t, testbed.Files{"token": "pod-token"}.Write(dir))
	for _, v := range os.Environ() {
		key, _, _ := strings.Cut(v, "=")
		if strings.HasPrefix(key, "AWS_") || strings.HasPrefix(key, "AZURE_") || strings.HasPrefix(key, "GOOGLE_") {
			t.Setenv(key, "")
			check(t, os.Unsetenv(key))
		}
	}
	t.Setenv("HOME", dir)
	return f, filepath.Join(dir, "token")
}

// given answers only a request that carries a value.
func given(carries func(*http.Request) string, want, contentType, answer string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if carries(r) != want {
			http.Error(w, "not given "+want, http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Type", contentType)
		_, _ = fmt.Fprint(w, answer)
	}
}

func form(key string) func(*http.Request) string {
	return func(r *http.Request) string { return r.FormValue(key) }
}

func header(key string) func(*http.Request) string {
	return func(r *http.Request) string { return r.Header.Get(key) }
}

func TestECRWithARoleForTheServiceAccount(t *testing.T) {
	for region, domain := range map[string]string{
		"eu-west-1": "amazonaws.com", "cn-north-1": "amazonaws.com.cn", "eusc-de-east-1": "amazonaws.eu",
		"us-iso-east-1": "c2s.ic.gov", "us-isob-east-1": "sc2s.sgov.gov",
		"eu-isoe-west-1": "cloud.adc-e.uk", "us-isof-south-1": "csp.hci.ic.gov",
	} {
		t.Run(region, func(t *testing.T) { logsInToECR(t, region+"."+domain) })
	}
}

func logsInToECR(t *testing.T, domain string) {
	aws := http.NewServeMux()
	aws.Handle("POST sts."+domain+"/", given(form("WebIdentityToken"), "pod-token", "text/xml",
		`<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>id</AccessKeyId><SecretAccessKey>key</SecretAccessKey>`+
			`<SessionToken>session</SessionToken><Expiration>`+time.Now().Add(time.Hour).UTC().Format(time.RFC3339)+
			`</Expiration></Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`))
	aws.Handle("POST api.ecr."+domain+"/", given(header("X-Amz-Security-Token"), "session", "application/x-amz-json-1.1",
		`{"authorizationData":[{"authorizationToken":"`+base64.StdEncoding.EncodeToString([]byte("AWS:registry-password"))+`"}]}`))
	f, token := inCloud(t, "123456789012.dkr.ecr."+domain, aws)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	f.fails("semver:*", "1", "401 Unauthorized", "cannot use the AWS identity")

	t.Setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/weir")
	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", token)
	f.client = New(f.config)
	f.chooses("semver:*", "1", "2")
}

func TestArtifactRegistryWithTheMetadataServer(t *testing.T) {
	metadata := httptest.NewServer(given(header("Metadata-Flavor"), "Google", "application/json",
		`{"access_token":"registry-password","expires_in":3600,"token_type":"Bearer"}`))
	defer metadata.Close()
	f, _ := inCloud(t, "europe-west1-docker.pkg.dev", http.NewServeMux())
	t.Setenv("GCE_METADATA_HOST", metadata.Listener.Addr().String())
	f.chooses("semver:*", "1", "2")
}

func TestACRWithAFederatedToken(t *testing.T) {
	const authority = "https://login.microsoftonline.com/tenant"
	azure := http.NewServeMux()
	azure.HandleFunc("GET login.microsoftonline.com/", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"tenant_discovery_endpoint":"%s/v2.0/.well-known/openid-configuration","issuer":"%[1]s/v2.0",`+
			`"authorization_endpoint":"%[1]s/oauth2/v2.0/authorize","token_endpoint":"%[1]s/oauth2/v2.0/token"}`, authority)
	})
	azure.Handle("POST login.microsoftonline.com/tenant/oauth2/v2.0/token",
		given(form("client_assertion"), "pod-token", "application/json",
			`{"access_token":"entra-token","expires_in":3600,"token_type":"Bearer"}`))
	azure.Handle("POST shop.azurecr.io/oauth2/exchange",
		given(form("access_token"), "entra-token", "application/json", `{"refresh_token":"registry-password"}`))
	f, token := inCloud(t, "shop.azurecr.io", azure)
	for key, value := range map[string]string{
		"AZURE_TOKEN_CREDENTIALS": "WorkloadIdentityCredential", "AZURE_TENANT_ID": "tenant",
		"AZURE_CLIENT_ID": "client", "AZURE_FEDERATED_TOKEN_FILE": token,
	} {
		t.Setenv(key, value)
	}
	f.chooses("semver:*", "1", "2")
}

func TestDualStackHostsAreECR(t *testing.T) {
	for _, domain := range []string{
		"us-west-2.on.aws", "cn-north-1.on.amazonwebservices.com.cn", "eusc-de-east-1.amazonwebservices.eu",
		"us-iso-west-1.on.aws.ic.gov",
		"us-isob-east-1.on.aws.scloud", "eu-isoe-west-1.on.cloud-aws.adc-e.uk", "us-isof-south-1.on.aws.hci.ic.gov",
	} {
		if client := New(Config{RPS: 1}); client.cloudOf("123456789012.dkr-ecr."+domain) == nil {
			t.Error(domain)
		}
	}
}

func TestNoOtherHostGetsACloudsToken(t *testing.T) {
	client := New(Config{RPS: 1})
	for _, host := range []string{
		"gcr.io.example.com", "notgcr.io", "gcr.io:5000", "azurecr.io.example.com",
		"123456789012.dkr.ecr.eu-west-1.amazonaws.com.example.com", "public.ecr.aws", "quay.io",
		"123456789012.dkr.ecr.s3.amazonaws.com", "123456789012.dkr.ecr.eusc-de-east-1.amazonaws.eu.example.com",
	} {
		if client.cloudOf(host) != nil {
			t.Error(host)
		}
	}
}
