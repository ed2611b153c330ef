/*
 * answers.h
 *	  Totals from the summaries of exact zones.
 */
#ifndef SFOPT_ZONEMAP_ANSWERS_H
#define SFOPT_ZONEMAP_ANSWERS_H

#include "zonemap/predicate.h"
#include "zonemap/zonemap.h"

typedef struct SfoptInquiry
{
	SfoptAnswerReceiver receive;
	void *arg;
	int count;
	struct SfoptTotal
	{
		const SfoptQuestion *question;
		const SfoptTrack *track;
		SfoptAnswer answer; /* since the last delivery; its extreme is a key */
	} totals[FLEXIBLE_ARRAY_MEMBER];
} SfoptInquiry;

extern SfoptInquiry *sfopt_inquiry_create(const SfoptPredicate *predicate, List *questions, List *outputs);
extern bool sfopt_inquiry_fits(const SfoptInquiry *inquiry, const SfoptZone *entry);
extern void sfopt_inquiry_add(SfoptInquiry *inquiry, const SfoptZone *entry);
extern void sfopt_inquiry_deliver(SfoptInquiry *inquiry);

#endif
