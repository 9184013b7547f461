package registry

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/weir-gitops/weir/internal/redact"
)

var (
	ecrHost    = regexp.MustCompile(`^\d{12}\.dkr[.-]ecr(-fips)?\.([a-z]+(?:-[a-z]+)+-\d+)\.(.+)$`)
	googleHost = regexp.MustCompile(`^(([a-z0-9-]+\.)?gcr\.io|[a-z0-9-]+-docker\.pkg\.dev)$`)
	azureHost  = regexp.MustCompile(`^[a-z0-9.-]+\.azurecr\.(io|cn|us)$`)
)

// ecrDomains are those of each AWS partition: first the one for IPv4, then the dual-stack ones.
var ecrDomains = []string{
	"amazonaws.com", "on.aws", // commercial, and GovCloud
	"amazonaws.com.cn", "on.amazonwebservices.com.cn", // China
	"amazonaws.eu", "amazonwebservices.eu", "on.amazonwebservices.eu", // the European Sovereign Cloud
	"c2s.ic.gov", "on.aws.ic.gov", // ISO
	"sc2s.sgov.gov", "on.aws.scloud", // ISO-B
	"cloud.adc-e.uk", "on.cloud-aws.adc-e.uk", // ISO-E
	"csp.hci.ic.gov", "on.aws.hci.ic.gov", // ISO-F
}

func isECR(host string) bool {
	parts := ecrHost.FindStringSubmatch(host)
	return parts != nil && slices.Contains(ecrDomains, parts[3])
}

// cloudOf returns a function that logs in to the cloud that a host belongs to, or nil.
// No other host ever gets a cloud's token.
func (c *Client) cloudOf(address string) func(context.Context) (key, error) {
	var source string
	var login func(ctx context.Context, address string) (authn.AuthConfig, error)
	switch {
	case c.config.NoCloud:
		return nil
	case isECR(address):
		source, login = "the AWS identity", c.loginECR
	case googleHost.MatchString(address):
		source, login = "the Google Cloud identity", c.loginGoogle
	case azureHost.MatchString(address):
		source, login = "the Azure identity", c.loginACR
	default:
		return nil
	}
	return func(ctx context.Context) (key, error) {
		ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
		defer cancel()
		auth, err := login(ctx, address)
		if err != nil {
			return key{}, fmt.Errorf("cannot use %s: %s", source, clip(strings.Join(strings.Fields(err.Error()), " ")))
		}
		return key{source: source, auth: auth}, nil
	}
}

// CloudLogin logs in to a cloud's registry with the process's own cloud identity. It fails for any other host.
func (c *Client) CloudLogin(ctx context.Context, address string) (authn.AuthConfig, error) {
	login := c.cloudOf(address)
	if login == nil {
		return authn.AuthConfig{}, fmt.Errorf("%s is no registry of AWS, Google Cloud or Azure", address)
	}
	found, err := c.host(address).cloud.get(ctx, func() (key, error) { return login(ctx) })
	return found.auth, err
}

// cloudClient checks certificates, even for a registry that is listed as insecure.
func (c *Client) cloudClient() *http.Client {
	verifying := c.transport(false)
	verifying.DisableKeepAlives = true
	return &http.Client{Transport: verifying, Timeout: c.config.Timeout}
}

func (c *Client) loginECR(ctx context.Context, address string) (authn.AuthConfig, error) {
	parts := ecrHost.FindStringSubmatch(address)
	options := []func(*awsconfig.LoadOptions) error{awsconfig.WithRegion(parts[2])}
	if parts[1] != "" {
		options = append(options, awsconfig.WithUseFIPSEndpoint(aws.FIPSEndpointStateEnabled))
	}
	if c.config.dial != nil {
		client := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
			t.DialContext, t.TLSClientConfig, t.Proxy = c.config.dial, c.config.TLS.Clone(), nil
		})
		options = append(options, awsconfig.WithHTTPClient(client))
	}
	config, err := awsconfig.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return authn.AuthConfig{}, err
	}
	answer, err := ecr.NewFromConfig(config).GetAuthorizationToken(ctx, &ecr.GetAuthorizationTokenInput{})
	if err != nil {
		return authn.AuthConfig{}, err
	}
	for _, data := range answer.AuthorizationData {
		token, _ := base64.StdEncoding.DecodeString(aws.ToString(data.AuthorizationToken)) // a bad one has no colon
		if user, password, found := strings.Cut(string(token), ":"); found {
			return authn.AuthConfig{Username: user, Password: password}, nil
		}
	}
	return authn.AuthConfig{}, errors.New("ECR gave no token")
}

func (c *Client) loginGoogle(ctx context.Context, _ string) (authn.AuthConfig, error) {
	source, err := google.DefaultTokenSource(context.WithValue(ctx, oauth2.HTTPClient, c.cloudClient()),
		"https://www.googleapis.com/auth/cloud-platform")
	if err != nil {
		return authn.AuthConfig{}, err
	}
	token, err := source.Token()
	if err != nil {
		return authn.AuthConfig{}, err
	}
	return authn.AuthConfig{Username: "oauth2accesstoken", Password: token.AccessToken}, nil
}

// loginACR trades an Entra token for one of the registry's own.
func (c *Client) loginACR(ctx context.Context, address string) (auth authn.AuthConfig, err error) {
	client := c.cloudClient()
	options := &azidentity.DefaultAzureCredentialOptions{ClientOptions: azcore.ClientOptions{Transport: client}}
	identity, err := azidentity.NewDefaultAzureCredential(options)
	if err != nil {
		return auth, err
	}
	token, err := identity.GetToken(ctx,
		policy.TokenRequestOptions{Scopes: []string{"https://containerregistry.azure.net/.default"}})
	if err != nil {
		return auth, err
	}
	form := url.Values{"grant_type": {"access_token"}, "service": {address}, "access_token": {token.Token}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+address+"/oauth2/exchange",
		strings.NewReader(form.Encode()))
	if err != nil {
		return auth, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := client.Do(request)
	if err != nil {
		return auth, err
	}
	defer response.Body.Close()
	if refusal, ok := errors.AsType[*transport.Error](transport.CheckError(response, http.StatusOK)); ok {
		return auth, errors.New(redact.Secrets{token.Token}.Redact(describeAnswer(refusal)))
	}
	var answer struct {
		Token string `json:"refresh_token"`
	}
	if json.NewDecoder(response.Body).Decode(&answer) != nil || answer.Token == "" {
		return auth, errors.New("the registry gave no token")
	}
	return authn.AuthConfig{Username: "00000000-0000-0000-0000-000000000000", Password: answer.Token}, nil
}
