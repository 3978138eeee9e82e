package cluster

import (
	"context"
	"net"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
)

const clusterDomain = "cluster.local"

// serveNames is the pods' name server. It knows the cluster IPs of Services and nothing else.
func serveNames(ctx context.Context, services coreclient.ServicesGetter) error {
	conn, err := net.ListenPacket("udp", nodeIP+":53")
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	for {
		packet := make([]byte, 1500)
		size, from, err := conn.ReadFrom(packet)
		if err != nil {
			return err
		}
		var query dnsmessage.Message
		if query.Unpack(packet[:size]) != nil || len(query.Questions) != 1 {
			continue
		}
		go func() {
			if reply, err := answer(ctx, services, query).Pack(); err == nil {
				_, _ = conn.WriteTo(reply, from) // the client asks again
			}
		}()
	}
}

func answer(ctx context.Context, services coreclient.ServicesGetter, query dnsmessage.Message) *dnsmessage.Message {
	question := query.Questions[0]
	reply := &dnsmessage.Message{
		Header:    dnsmessage.Header{ID: query.ID, Response: true, Authoritative: true, RCode: dnsmessage.RCodeNameError},
		Questions: query.Questions,
	}
	host, inCluster := strings.CutSuffix(strings.ToLower(question.Name.String()), ".svc."+clusterDomain+".")
	labels := strings.Split(host, ".")
	if !inCluster || len(labels) != 2 {
		return reply
	}
	service, err := services.Services(labels[1]).Get(ctx, labels[0], metav1.GetOptions{})
	if err != nil {
		if !apierrors.IsNotFound(err) {
			reply.RCode = dnsmessage.RCodeServerFailure
		}
		return reply
	}
	reply.RCode = dnsmessage.RCodeSuccess
	if ip, err := netip.ParseAddr(service.Spec.ClusterIP); err == nil && question.Type == dnsmessage.TypeA {
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
			Body:   &dnsmessage.AResource{A: ip.As4()},
		}}
	}
	return reply
}
