<?xml version="1.0"?>
<configuration>
  <property>
    <name>yarn.scheduler.capacity.root.queues</name>
    <value>default,etl,adhoc</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.default.capacity</name>
    <value>25</value>
  </property>

  <!-- Guaranteed 50% of the fleet, and up to 75% while other queues are idle. Two active users get equal shares. -->
  <property>
    <name>yarn.scheduler.capacity.root.etl.capacity</name>
    <value>50</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.etl.maximum-capacity</name>
    <value>75</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.etl.minimum-user-limit-percent</name>
    <value>50</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.etl.user-limit-factor</name>
    <value>1.5</value>
  </property>

  <!-- The user limit is half of this queue's guaranteed capacity. -->
  <property>
    <name>yarn.scheduler.capacity.root.adhoc.capacity</name>
    <value>25</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.adhoc.minimum-user-limit-percent</name>
    <value>33.3</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.adhoc.user-limit-factor</name>
    <value>0.5</value>
  </property>
</configuration>
