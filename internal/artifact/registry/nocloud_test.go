package registry

import (
	"testing"

	"github.com/weir-gitops/weir/internal/artifact/image"
)

func TestAClientWithoutCloudNeverLogsInToOne(t *testing.T) {
	c := NewWithoutCloud(Config{})
	ref, err := image.Parse("stranger.azurecr.io/app")
	if err != nil || c.Excludes(ref) != "" {
		t.Fatal(err, c.Excludes(ref))
	}
	_, err = c.host(ref.Host()).cloud.get(t.Context(), func() (key, error) { return key{source: "the cloud"}, nil })
	if err == nil {
		t.Error("the cloud's login was asked for")
	}
}
