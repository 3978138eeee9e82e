package service

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTemporalCloudGetsItsOwnCommands(t *testing.T) {
	for _, address := range []string{"ours.a1b2c.tmprl.cloud:7233", "us-east-1.aws.api.temporal.io:7233"} {
		cloud := &Temporal{Address: address, Namespace: "ours.a1b2c"}
		assert.Equal(t, "tcld namespace search-attributes add --namespace ours.a1b2c --search-attribute A=Keyword --search-attribute B=Keyword",
			cloud.createAttributes([]string{"A", "B"}))
		assert.Contains(t, cloud.createNamespace(), "tcld namespace create --namespace ours --region")
	}
}
