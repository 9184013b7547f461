package registry

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// facts are what is kept of a manifest, an index or a configuration. They never change, since a digest names them.
type facts struct {
	// Built is the image's creation time, and Labelled the time in its labels. Both are Unix times, or 0.
	Built    int64 `json:"built,omitempty"`
	Labelled int64 `json:"labelled,omitempty"`
	Artifact bool  `json:"artifact,omitempty"`
	// From is the digest of the image or the configuration that the facts were taken from.
	From string `json:"from,omitempty"`
}

func (c *catalog) facts(digest string) (facts, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f, known := c.record.Images[digest]
	return f, known
}

func (c *catalog) note(digest string, f facts) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.record.Images[digest], c.changed = f, true
}

// learn follows a tag or a digest down to an image's configuration, and fetches only what is not cached.
// It returns the digest of the manifest.
func (c *catalog) learn(ctx context.Context, identifier string, depth int) (string, error) {
	if _, known := c.facts(identifier); known {
		return identifier, nil
	}
	fetched, err := c.session.puller.Get(ctx, c.session.reference(identifier))
	if err != nil {
		return "", err
	}
	digest := fetched.Digest.String()
	if _, known := c.facts(digest); known {
		return digest, nil
	}
	const maxDepth = 3
	from := configOf(fetched.Manifest)
	if child := platformImage(fetched.Manifest); child != "" && depth < maxDepth {
		from, err = c.learn(ctx, child, depth+1)
	} else if from != "" {
		err = c.learnConfig(ctx, from)
	}
	if err != nil {
		return "", err
	}
	f, _ := c.facts(from)
	f.From, f.Artifact = from, f.Artifact || from == ""
	c.note(digest, f)
	return digest, nil
}

// platformImage picks a real image from an index: linux/amd64 if there is one. An attestation has the platform unknown.
func platformImage(manifest []byte) string {
	index, err := v1.ParseIndexManifest(bytes.NewReader(manifest))
	if err != nil {
		return ""
	}
	images := slices.DeleteFunc(index.Manifests, func(d v1.Descriptor) bool {
		return !d.MediaType.IsImage() && !d.MediaType.IsIndex() || d.Platform != nil && d.Platform.OS == "unknown"
	})
	if len(images) == 0 {
		return ""
	}
	usual := slices.IndexFunc(images, func(d v1.Descriptor) bool {
		return d.Platform != nil && d.Platform.OS == "linux" && d.Platform.Architecture == "amd64"
	})
	return images[max(usual, 0)].Digest.String()
}

func configOf(manifest []byte) string {
	parsed, err := v1.ParseManifest(bytes.NewReader(manifest))
	if err != nil || parsed.Config.MediaType != types.DockerConfigJSON && parsed.Config.MediaType != types.OCIConfigJSON {
		return ""
	}
	return parsed.Config.Digest.String()
}

func (c *catalog) learnConfig(ctx context.Context, digest string) error {
	_, err, _ := c.configs.Do(digest, func() (any, error) { // Two tags of one image are often fetched at the same time.
		if _, known := c.facts(digest); known {
			return nil, nil
		}
		f, err := c.readConfig(ctx, digest)
		if err == nil {
			c.note(digest, f)
		}
		return nil, err
	})
	return err
}

func (c *catalog) readConfig(ctx context.Context, digest string) (facts, error) {
	data, err := c.session.blob(ctx, digest)
	if err != nil {
		return facts{}, err
	}
	var config struct {
		Created string
		Config  struct{ Labels map[string]string }
	}
	malformed := json.Unmarshal(data, &config) != nil
	labels := config.Config.Labels
	return facts{
		Built: realDate(config.Created), Artifact: malformed,
		Labelled: cmp.Or(realDate(labels["org.opencontainers.image.created"]),
			realDate(labels["org.label-schema.build-date"])),
	}, nil
}

// realDate is 0 for the fixed dates of reproducible builds: 1970 for most tools, and 1980 for buildpacks.
func realDate(text string) int64 {
	date, err := time.Parse(time.RFC3339, text)
	if err != nil || date.Year() <= 1980 {
		return 0
	}
	return date.Unix()
}
