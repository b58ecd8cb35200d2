<!-- Joint frames, ranges and torques are the Panda's published ones. The links are capsules of about its size. -->
<mujoco model="arm">
  <compiler angle="radian" autolimits="true"/>
  <option timestep="0.004" integrator="implicitfast" cone="elliptic" impratio="10"/>
  <default>
    <joint armature="0.6" damping="1" range="-2.8973 2.8973"/>
    <!-- The near links (contype 2) can hit the far ones (4). The world (1) can hit them all. -->
    <geom type="capsule" contype="8" conaffinity="0" rgba="0.93 0.93 0.95 1"/>
    <position kp="6000" kv="220" forcerange="-87 87"/>
    <default class="world"><geom contype="1" conaffinity="15" group="1"/></default>
    <default class="loose"><joint armature="0" damping="0" limited="false"/></default>
    <default class="near"><geom contype="2" conaffinity="4"/></default>
    <default class="far"><joint armature="0.2"/><geom contype="4"/><position kp="2000" kv="40" forcerange="-12 12"/></default>
    <default class="finger">
      <joint type="slide" armature="0.1" axis="0 1 0" range="0 0.04" damping="5"/>
      <geom type="box" size="0.01 0.007 0.027" pos="0 0.007 0.027" contype="4" mass="0.03" condim="4"
            friction="1.5 0.02 0.001" solref="0.008 1" rgba="0.25 0.25 0.28 1"/>
      <position kp="4000" kv="60" forcerange="-70 70"/>
    </default>
  </default>
  <worldbody>
    <body name="base">
      <geom class="near" fromto="-0.05 0 0.07 0 0 0.07" size="0.085"/>
      <body name="link1" pos="0 0 0.333" gravcomp="1">
        <joint name="joint1"/>
        <geom class="near" fromto="0 0 -0.17 0 0 -0.04" size="0.06" mass="4.9"/>
        <body name="link2" euler="-1.5707963267948966 0 0" gravcomp="1">
          <joint name="joint2" range="-1.7628 1.7628"/>
          <geom class="near" fromto="0 0 -0.04 0 0 0.04" size="0.06" mass="0.4"/>
          <geom class="near" fromto="0 -0.07 0 0 -0.14 0" size="0.06" mass="0.3"/>
          <body name="link3" pos="0 -0.316 0" euler="1.5707963267948966 0 0" gravcomp="1">
            <joint name="joint3"/>
            <geom fromto="0 0 -0.12 0.05 0 -0.04" size="0.056" mass="3.2"/>
            <body name="link4" pos="0.0825 0 0" euler="1.5707963267948966 0 0" gravcomp="1">
              <joint name="joint4" range="-3.0718 -0.0698"/>
              <geom fromto="0 0 -0.04 0 0 0.04" size="0.06" mass="2"/>
              <geom fromto="-0.04 0.04 0 -0.0825 0.1 0" size="0.056" mass="1.6"/>
              <body name="link5" pos="-0.0825 0.384 0" euler="-1.5707963267948966 0 0" gravcomp="1">
                <joint name="joint5" class="far"/>
                <geom class="far" fromto="0 0 -0.22 0 0.04 -0.03" size="0.048" mass="1.2"/>
                <body name="link6" euler="1.5707963267948966 0 0" gravcomp="1">
                  <joint name="joint6" class="far" range="-0.0175 3.7525"/>
                  <geom class="far" fromto="0 0 -0.06 0 0 0.01" size="0.05" mass="1.7"/>
                  <body name="link7" pos="0.088 0 0" euler="1.5707963267948966 0 0" gravcomp="1">
                    <joint name="joint7" class="far"/>
                    <geom class="far" fromto="0 0 -0.02 0 0 0.065" size="0.046" mass="0.7"/>
                    <body name="hand" pos="0 0 0.107" euler="0 0 -0.7853981633974483" gravcomp="1">
                      <geom class="far" fromto="0 -0.07 0.031 0 0.07 0.031" size="0.033" mass="0.7"/>
                      <site name="tip" pos="0 0 0.1034"/>
                      <body name="left" pos="0 0 0.0584" childclass="finger" gravcomp="1">
                        <joint name="finger"/>
                        <geom name="left"/>
                      </body>
                      <body name="right" pos="0 0 0.0584" euler="0 0 3.141592653589793" childclass="finger" gravcomp="1">
                        <joint name="other_finger"/>
                        <geom name="right"/>
                      </body>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <equality><joint joint1="other_finger" joint2="finger" solref="0.008 1"/></equality>
  <actuator>
    <position joint="joint1"/>
    <position joint="joint2"/>
    <position joint="joint3"/>
    <position joint="joint4"/>
    <position joint="joint5" class="far"/>
    <position joint="joint6" class="far"/>
    <position joint="joint7" class="far"/>
    <position joint="finger" class="finger"/>
  </actuator>
</mujoco>
