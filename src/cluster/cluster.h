/*
 * cluster.h
 *	  What the rest of sfopt sees of clustering.
 */
#ifndef SFOPT_CLUSTER_H
#define SFOPT_CLUSTER_H

extern void sfopt_cluster_init(void);

#endif
