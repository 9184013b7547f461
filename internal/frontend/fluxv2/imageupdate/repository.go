package imageupdate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/adler32"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	reflectorv1 "github.com/fluxcd/image-reflector-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/weir-gitops/weir/internal/artifact/image"
	"github.com/weir-gitops/weir/internal/artifact/registry"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/source"
	"github.com/weir-gitops/weir/internal/frontend/fluxv2/toolkit"
	"github.com/weir-gitops/weir/internal/object"
)

// scan is what is known of an ImageRepository's tags. It does not change.
type scan struct {
	// tried is the version of the object that was last tried.
	tried string
	// subject is the subjectOf the spec that gave the tags, or empty if no scan has succeeded. A failure keeps the
	// last list.
	subject string
	// tags are a whole list less the exclusions, in descending order, and digest is that of the list.
	tags   []string
	digest string
}

// subjectOf differs for the specs that would give other tags.
func subjectOf(r *repository) string {
	return fmt.Sprintf("%s %s %q", r.UID, r.Spec.Image, exclusionsOf(r))
}

func exclusionsOf(r *repository) []string {
	return reflectorv1.ImageRepository{Spec: r.Spec}.GetExclusionList()
}

// lastScan returns an ImageRepository's last scan, or the zero value if there has been none.
func (i *Images) lastScan(id object.ID) scan {
	i.mu.Lock()
	defer i.mu.Unlock()
	return *cmp.Or(i.scans[id], &scan{})
}

// setScan stores a scan, or with nil forgets it, and wakes the policies that use the ImageRepository.
func (i *Images) setScan(id object.ID, s *scan) {
	i.mu.Lock()
	delete(i.scans, id)
	if s != nil {
		i.scans[id] = s
	}
	i.mu.Unlock()
	i.wakePolicies(id)
}

func (i *Images) repositoryKind() kind[reflectorv1.ImageRepositorySpec, reflectorv1.ImageRepositoryStatus] {
	type (
		spec   = reflectorv1.ImageRepositorySpec
		status = reflectorv1.ImageRepositoryStatus
	)
	return kind[spec, status]{
		GroupKind: toolkit.ImageRepository, controller: toolkit.ImageReflectorController, perNamespace: 16,
		schedule: func(s spec) (time.Duration, bool) { return s.Interval.Duration, s.Suspend },
		common: func(s *status) commonStatus {
			return commonStatus{&s.Conditions, &s.ObservedGeneration, &s.LastHandledReconcileAt}
		},
		revision:      func(status) string { return "" },
		newReconciler: func(id object.ID) reconciler[spec, status] { return scanner{i, id} },
		changed:       i.wakePolicies,
	}
}

// scanner is the reconciler of an ImageRepository.
type scanner struct {
	images *Images
	id     object.ID
}

func (scanner) inputs(*repository) string { return "" }

func (s scanner) close() { s.images.setScan(s.id, nil) }

func (s scanner) reconcile(ctx context.Context, r *repository, status *reflectorv1.ImageRepositoryStatus) outcome {
	next := s.images.lastScan(s.id)
	next.tried = versionOf(&r.Head)
	tags, err := s.list(ctx, r)
	if ctx.Err() != nil {
		return outcome{waiting: true}
	}
	if err != nil {
		s.images.setScan(s.id, &next)
		return outcome{failure: toolkit.Fail(reflectorv1.ReadOperationFailedReason, err)}
	}
	listed, _ := json.Marshal(tags) // Strings always encode.
	next.subject, next.tags, next.digest = subjectOf(r), tags, object.Digest(listed)
	s.images.setScan(s.id, &next)

	// The checksum is Flux's, so that the status stays as it is at a takeover.
	const latestTags = 10
	result := &reflectorv1.ScanResult{
		Revision: strconv.FormatUint(uint64(adler32.Checksum(listed)), 10),
		TagCount: len(tags), LatestTags: tags[:min(len(tags), latestTags)],
	}
	if status.LastScanResult != nil {
		result.ScanTime = status.LastScanResult.ScanTime
	}
	status.LastScanResult, status.ObservedExclusionList = result, exclusionsOf(r)
	status.CanonicalImageName = image.Ref{Name: r.Spec.Image}.Repository()
	return outcome{
		message: fmt.Sprintf("successful scan: found %d tags with checksum %s", result.TagCount, result.Revision),
		stamp:   func(now metav1.Time) { result.ScanTime = now },
	}
}

// list gives all the tags that are not excluded, or none.
func (s scanner) list(ctx context.Context, r *repository) (tags []string, err error) {
	if failure := checkRepository(r); failure != nil {
		return nil, failure
	}
	var exclusions []*regexp.Regexp
	for n, pattern := range exclusionsOf(r) {
		compiled, err := regexp.Compile(pattern)
		if err != nil {
			return nil, toolkit.Stall(reflectorv1.ReadOperationFailedReason,
				fmt.Errorf("spec.exclusionList[%d]: %w", n, err))
		}
		exclusions = append(exclusions, compiled)
	}

	var listed []string
	err = s.images.withRegistry(ctx, r, func(ctx context.Context, client *registry.Client, keys registry.Keyring) error {
		listed, err = client.Tags(ctx, image.Ref{Name: r.Spec.Image}, keys)
		return err
	})
	if failure, is := errors.AsType[*registry.Error](err); is && failure.NeedsHTTP() {
		return nil, fmt.Errorf("scan failed: %w; to allow plain HTTP, set spec.insecure", err)
	}
	if err != nil {
		return nil, fmt.Errorf("scan failed: %w", err)
	}
	tags = []string{}
	for _, tag := range slices.Backward(listed) {
		if !slices.ContainsFunc(exclusions, func(pattern *regexp.Regexp) bool { return pattern.MatchString(tag) }) {
			tags = append(tags, tag)
		}
	}
	return tags, ctx.Err()
}

func checkRepository(r *repository) *toolkit.Failure {
	return cmp.Or(checkImage(r.Spec.Image), accessOf(r).Check())
}

// checkImage does not quote what it refuses, which may have a password.
func checkImage(text string) *toolkit.Failure {
	ref, err := image.Parse(text)
	if err != nil || ref.Suffix() != "" || strings.Contains(text, "://") {
		return toolkit.Stall(reflectorv1.ImageURLInvalidReason,
			errors.New("spec.image must be like registry.example.com/team/app, with no scheme, login, tag or digest"))
	}
	return nil
}

func accessOf(r *repository) source.Access {
	return source.Access{
		From: &r.Head, Secret: r.Spec.SecretRef, Certificates: r.Spec.CertSecretRef, Proxy: r.Spec.ProxySecretRef,
		Account: r.Spec.ServiceAccountName, Provider: r.Spec.Provider,
		// The fields that have defaults, or that cannot lead a login astray, are left out.
		MatchesManifest: func(manifest []byte) bool {
			var inGit reflectorv1.ImageRepository
			err := json.Unmarshal(manifest, &inGit)
			inGit.Spec.Suspend, inGit.Spec.ExclusionList = r.Spec.Suspend, r.Spec.ExclusionList
			return err == nil && equality.Semantic.DeepEqual(inGit.Spec, r.Spec)
		},
	}
}
